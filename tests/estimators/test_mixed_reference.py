"""Mixed models against answers that were computed with none of the library's code."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import binomlit as bl

FOLDER = Path(__file__).parents[1] / "reference" / "mixed"
STORED = json.loads((FOLDER / "cases.json").read_text("utf-8"))
CASES, TOLERANCE = {case["id"]: case for case in STORED["cases"]}, STORED["tolerance"]


def having(field):
    return pytest.mark.parametrize("name", [n for n in CASES if field in CASES[n]["expected"]])


@cache
def fitted(name):
    case = CASES[name]
    path = FOLDER / f"{case['data']}.csv"
    table = pd.read_csv(path) if path.exists() else bl.datasets.load(case["data"])
    if case["row_id"]:
        table[case["row_id"]] = range(len(table))
    options = {key: case[key] for key in ("trials", "link", "offset")}
    return bl.glm(case["formula"], table, **options), case["expected"]


@having("coef")
def test_the_estimates(name):
    fit, expected = fitted(name)
    se, sd = np.array(expected["se"]), np.array(expected["random_sd"])
    assert list(fit.coef.index) == CASES[name]["coef_names"]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=TOLERANCE["loglik"])
    assert_allclose((fit.coef - expected["coef"]) / se, 0, atol=TOLERANCE["coef"])
    assert_allclose(fit.se, se, rtol=TOLERANCE["se"])
    assert_allclose((fit.random_sd - sd) / np.maximum(sd, 1), 0, atol=TOLERANCE["random_sd"])
    assert ((fit.random_sd == 0) == (sd == 0)).all()


@having("random_corr")
def test_the_correlation(name):
    fit, expected = fitted(name)
    allowed = TOLERANCE["random_corr"]
    assert fit.random_correlation == pytest.approx(expected["random_corr"], abs=allowed)


@having("profile_ci")
def test_the_profile_limits(name):
    fit, expected = fitted(name)
    limits = fit.confint()
    for side, values in expected["profile_ci"].items():
        assert_allclose((limits[side] - values) / expected["se"], 0, atol=TOLERANCE["profile_ci"])


@having("drop1")
def test_dropping_a_term(name):
    fit, expected = fitted(name)
    table = fit.drop1()
    for row in expected["drop1"]:
        assert table.df[row["term"]] == row["df"]
        assert table.statistic[row["term"]] == pytest.approx(row["lrt"], abs=TOLERANCE["drop1"])


@having("modes")
def test_the_group_effects(name):
    fit, expected = fitted(name)
    table = fit.group_effects().astype({"level": str}).set_index(["factor", "level", "term"])
    assert len(table) == expected["n_effects"]
    for *label, mode, se in expected["modes"]:
        row = table.loc[tuple(label)]
        assert row.estimate == pytest.approx(mode, abs=TOLERANCE["modes"])
        assert se is None or row.se == pytest.approx(se, abs=TOLERANCE["modes"])


@pytest.mark.parametrize("name", ["cbpp", "salamander_crossed"])
def test_the_summary_names_the_integral(name):
    is_named = "Laplace's approximation" in " ".join(str(fitted(name)[0].summary()).split())
    assert is_named == (CASES[name]["integral"] == "laplace")
