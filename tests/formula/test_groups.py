"""How a formula's strata and random effects become groups."""

import numpy as np
import pandas as pd
import pytest

import binomlit as bl
from binomlit.formula.glm import formula_model

TABLE = pd.DataFrame(
    {
        "y": [0, 1, 1, 0, 1, 0],
        "x": [0.5, 1.0, 2.0, 3.0, 5.0, 8.0],
        "f": list("uvuvuv"),
        "a": list("qqppqp"),
        "b": [2, 1, 1, 1, 2, 3],
        "my set": [7, 7, 8, 8, 9, 9],
    }
)


def read(formula, table=TABLE, missing="raise"):
    return formula_model(formula, table, None, "logit", None, None, missing, {})._design_info


@pytest.mark.parametrize(
    ("formula", "names", "factors"),
    [
        ("y ~ (1 | a)", ["Intercept"], ["a"]),
        ("y ~ (1|a) + x", ["Intercept", "x"], ["a"]),
        ("y ~ x + (1|a) - 1", ["x"], ["a"]),
        ("y ~ (x + f) + (1 | a) + (1 | C(b))", ["Intercept", "x", "f[T.v]"], ["a", "b"]),
        ("y ~ x + (1 | a/b)", ["Intercept", "x"], ["a", "a:b"]),
        ("y ~ f + strata(`my set`)", ["f[T.v]"], ["my set"]),
        ("y ~ 0 + f + strata(a) + strata(b)", ["f[T.v]"], ["a:b"]),
        ("y ~ . + strata(a, b, `my set`)", ["x", "f[T.v]"], ["a:b:my set"]),
    ],
)
def test_group_terms_leave_the_fixed_part(formula, names, factors):
    info = read(formula)
    assert list(info.names) == names
    assert [one.factor for one in info.groupings] == factors
    assert info.is_stratified == ("strata" in formula)


def test_groups_are_the_combinations_that_occur():
    (grouping,) = read("y ~ x + (1 + log(x) | a:b)").groupings
    assert grouping.levels == ["p:1", "p:3", "q:1", "q:2"]
    assert grouping.codes.tolist() == [3, 2, 0, 0, 3, 1]
    assert grouping.terms == ("Intercept", "log(x)")
    np.testing.assert_allclose(grouping.Z, np.column_stack([np.ones(6), np.log(TABLE.x)]))


def test_new_rows_are_in_known_groups_or_new_ones():
    info = read("y ~ x + (1 | a/b)")
    new = {"x": [1, 2, 3, 4], "a": ["q", "p", "r", None], "b": [2.0, 2.0, 1.0, 1.0]}
    assert [one.codes.tolist() for one in info.encode(new).groupings] == [
        [1, 0, -1, -1],
        [3, -1, -1, -1],
    ]
    assert info.encode({"x": [1]}).groupings[0].codes.tolist() == [-1]
    with pytest.raises(bl.DataError, match="same type"):
        info.encode({"x": [1], "a": ["p"], "b": ["1"]})


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x * strata(a)", "a term of its own"),
        ("y ~ strata(a):x", "a term of its own"),
        ("y ~ x:(1 | a)", "a term of its own"),
        ("y ~ x + strata(a) + (1 | b)", "not both"),
        ("y ~ x + (1 + x || a)", "'|' once"),
        ("y ~ x + (x || a)", r"\(1 \| g\) \+ \(0 \+ x \| g\)"),
        ("y ~ x + (0 | a)", "terms that vary"),
        ("y ~ x + (1 | a + b)", "named by columns"),
        ("y ~ x + (1 | herd)", "herd"),
        ("y ~ strata(a)", "no coefficient"),
    ],
)
def test_other_forms_are_refused(formula, cause):
    with pytest.raises(bl.DataError, match=cause):
        read(formula)


def test_a_missing_or_misspelt_label_names_its_row():
    gap = TABLE.assign(a=["q", "q", None, "p", "q", "p"])
    with pytest.raises(bl.DataError, match="Row 2, column 'a'.*missing"):
        read("y ~ x + (1 | a)", gap)
    with pytest.warns(bl.FitWarning, match="Dropped 1"):
        assert read("y ~ x + strata(a)", gap, "drop").groupings[0].codes.tolist() == [1, 1, 0, 1, 0]
    misspelt = TABLE.assign(a=["q", "q", "p", "P ", "q", "p"])
    with pytest.raises(bl.DataError, match="Row 3"):
        read("y ~ x + (1 | a)", misspelt)
    assert len(read("y ~ x + (1 | C(a))", misspelt).groupings[0].levels) == 3


@pytest.mark.parametrize("term", ["strata(a)", "(1 | a)"])
@pytest.mark.parametrize("options", [{"method": "firth"}, {"overdispersion": "quasi"}])
def test_options_that_do_not_combine_are_named(term, options):
    with pytest.raises(ValueError, match=f"leave out {next(iter(options))}"):
        bl.glm(f"y ~ x + {term}", TABLE, **options)
