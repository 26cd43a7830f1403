"""However a design is stored, it has the names and entries that plain formulaic gives."""

from unittest.mock import patch

import formulaic
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import binomlit as bl
from binomlit.data.coded import Factored, Recoded, Repeated
from binomlit.data.matrix import Dense
from binomlit.formula import assembly
from tests.formula.made_up import design_of, made_up, model_of

FACTORS = [
    *("a", "b", "g", "x", "k", "flag", "C(k)", "C(flag)", "log(x)", "I(x > 2)", "{x * z}"),
    *("center(z)", "scale(k)", "poly(x, 2)", "poly(k, 2, raw=True)", "bs(x, df=4)", "cr(z, df=3)"),
    *("bs(z, df=4, include_intercept=True)", "C(b, contr.sum)", "C(a, Helmert)", "C(k // 2)"),
    *("C(k, contr.poly)", "C(a, contr.diff)", "C(b, contr.SAS)", "C(b, Treatment('b2'))"),
    *(
        "C(a, levels=['a2', 'a0', 'a1'])",
        "C(a, [[1, 0], [2, 1], [0, 5]])",
        "Q('z')",
        "C(a, contr.treatment('a1'))",
    ),
]
TERMS = st.tuples(
    st.sampled_from([":", "*", "/"]),
    st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True),
).map(lambda term: term[0].join(term[1]))
FORMULAS = st.tuples(st.sampled_from(["", "0 + "]), st.lists(TERMS, min_size=1, max_size=2)).map(
    lambda formula: formula[0] + " + ".join(formula[1])
)


def assert_same_matrix(X, want):
    rng = np.random.default_rng(0)
    count, width = want.shape
    beta, values = rng.normal(size=(2, width)), rng.normal(size=(2, count))
    root, rows = rng.normal(size=(width, width)), np.array([4, 0, 4])
    for ask in (
        lambda X: X.dense(),
        lambda X: X.column_scale(),
        lambda X: X.times(beta),
        lambda X: X.times(beta[0]),
        lambda X: X.transpose_times(values),
        lambda X: X.transpose_times(values[0]),
        lambda X: X.gram(values[0]),
        lambda X: X.row_squares(root),
        lambda X: X.take(rows).dense(),
        lambda X: X.take(slice(3, 5)).column_scale(),
    ):
        assert_allclose(ask(X), ask(Dense(want)), rtol=1e-9, atol=1e-9)


def assert_as_formulaic(formula, table):
    plain = formulaic.model_matrix(formula, table, context={})
    model = model_of(f"y ~ {formula}", table)
    assert model.names == tuple(plain.columns)
    want = plain.to_numpy(float)
    assert_same_matrix(design_of(model), want)
    few = [7, 2]
    assert_allclose(model._design_info.encode(table.iloc[few]).X.dense(), want[few], atol=1e-12)
    return design_of(model)


@pytest.mark.parametrize("narrow", [None, 1], ids=["dense", "codes"])
@settings(max_examples=30, deadline=None, derandomize=True)
@given(formula=FORMULAS)
def test_any_formula(narrow, formula):
    limits = {"SMALL_DESIGN": 0, "NARROW_TERM": narrow} if narrow else {"SMALL_DESIGN": 10**9}
    with patch.multiple(assembly, **limits):
        assert_as_formulaic(formula, made_up(levels=(3, 4, 5)))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(formula=FORMULAS)
def test_any_formula_with_rows_merged(formula):
    table = made_up(levels=(3, 4, 2))
    table = table.assign(x=table["x"].round(0) + table["flag"] / 4, z=table["k"] * 1.5)
    with patch.multiple(assembly, LONG=8, REPEATS=0.01):
        assert_as_formulaic(formula, table)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("x + z", Dense),
        ("g * x + a + z + 2:g:z", Factored),
        ("g:x", Factored),
        ("C(g, Sum) * x", Recoded),
        ("a * b + poly(k, 2)", Repeated),
        ("1", Repeated),
    ],
)
def test_a_long_table_gets_the_storage_that_suits_it(formula, kind):
    table = made_up(4200, levels=(3, 4, 20))
    X = assert_as_formulaic(formula, table)
    assert isinstance(X, kind)
    fit = bl.glm(f"y ~ {formula}", table, trials="m")
    plain = bl.Model(X.dense(), table["y"], table["m"]).fit()
    for field in ("coef", "se", "fitted", "deviance", "null_deviance", "loglik", "df_resid"):
        assert_allclose(getattr(fit, field), getattr(plain, field), rtol=1e-8, atol=1e-11)


def test_a_value_first_seen_late_in_a_long_table_is_kept():
    table = made_up(9000)
    table.loc[8999, ["a", "k"]] = ["late", 77]
    X = assert_as_formulaic("a + k", table)
    assert isinstance(X, Repeated)
    for kind in (pl.String, pl.Categorical):
        in_polars = pl.from_pandas(table).cast({"a": kind})
        assert_allclose(design_of(model_of("y ~ a + k", in_polars)).dense(), X.dense())


@pytest.mark.parametrize("count", [127, 128, 129, 300])
def test_codes_do_not_wrap_round(count):
    table = made_up(4200, levels=(2, 2, count)).astype({"g": "category"})
    model = model_of("y ~ 0 + g:a", table)
    names = np.array(model.names)[design_of(model).dense().argmax(axis=1)]
    assert list(names) == [f"g[{g}]:a[{a}]" for g, a in zip(table["g"], table["a"])]


def test_terms_inside_an_interaction_are_not_droppable():
    model = model_of("y ~ a * x + poly(z, 2) + b", made_up())
    terms = {term.label: term.columns for term in model._design_info.terms(model._records.rows)}
    assert terms == {"a": [1, 2], "x": [3], "poly(z, 2)": [4, 5], "b": [6, 7, 8], "a:x": [9, 10]}
    assert list(model.fit().drop1().index) == ["poly(z, 2)", "b", "a:x"]


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "C(k)", "C(x // 1)", "I(x > 2)"])
def test_a_factor_that_only_shifts_eta_gives_one_row_at_every_level(term):
    model = model_of(f"y ~ {term} + a * z", made_up())
    (block,) = model._records.rows.blocks
    alone, crossed, _ = model._design_info.changes(model._records.rows)
    want = [alone.design(level, block).dense()[0] for level in range(len(alone.labels) + 1)]
    assert_allclose(alone.each_level.dense(), want)
    assert crossed.each_level is None


def test_variables_give_the_reference_first_and_encode_to_the_design():
    model = model_of("y ~ C(b, Treatment('b2')) + C(k) * log(x) + flag + I(a == 'a1')", made_up())
    variables = model._design_info.variables(model._records.rows)
    assert list(variables) == ["b", "k", "x", "flag", "a"]
    assert list(variables["b"].cat.categories) == ["b2", "b0", "b1", "b3"]
    assert list(variables["k"].cat.categories) == [1, 2, 3, 4, 5]
    assert_allclose(model._design_info.encode(variables).X.dense(), design_of(model).dense())
