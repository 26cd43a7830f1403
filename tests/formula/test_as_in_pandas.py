"""An expression in a formula means what it means in pandas."""

import datetime
from math import log  # noqa: F401  (it takes no column, so a formula must not use it)

import formulaic.transforms
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import binomlit as bl
from tests.formula.made_up import made_up

TABLE = made_up().assign(
    day=lambda t: pd.Timestamp("2022-01-01") + pd.to_timedelta(t.index * 17, "D"),
    gappy=lambda t: t.x.mask(t.k == 2),
    note=lambda t: t.b.mask(t.k == 3),
)
KNOT, KNOTS, SCORES = 2, [1.5, 2.5], {"a0": 0, "a1": 1, "a2": 5}
START, LEVEL, LIMITS = datetime.date(2023, 1, 1), "a1", pd.Series({"low": 1.5, "high": 2.5})


def scale(x):
    return x / 10


def factor(x):
    return 3 * x


def binned(x):
    return formulaic.transforms.C(x.clip(upper=3), levels=[3, 2, 1])


def imputed(x):
    return x.fillna(2)


def is_first(k):
    return k.astype(str) == "1"


def assert_fits_as(term, column, table=TABLE):
    got = bl.glm(f"y ~ {term}", table, "m")
    want = bl.glm("y ~ made", TABLE.assign(made=column), "m")
    assert_allclose(got.coef, want.coef, rtol=1e-9)


@pytest.mark.parametrize(
    "term",
    [
        *("np.maximum(x - KNOT, 0)", "x.clip(KNOTS[0], KNOTS[1])", "a.map(SCORES)", "{a == LEVEL}"),
        *("pd.cut(x, [0, *KNOTS, 4])", "x.clip(LIMITS['low'], LIMITS.high)", "k.isin([1, KNOT])"),
        *("scale(x)", "factor(x)", "is_first(k)", "x.map(scale)", "{k & 1}", "pd.Categorical(k)"),
        *(
            "day.dt.year",
            "{day.dt.date > START}",
            "(day - day.min()).dt.days",
            "a.str[1].astype(int)",
            "x.abs().round(1)",
        ),
        *("{x - x.groupby(a).transform('mean')}", "x.groupby([a, b]).transform('max')"),
        *("gappy.notna()", "pd.isna(gappy)", "np.isnan(gappy)", "gappy.fillna(z)", "note.isna()"),
        *("np.log(gappy).fillna(0)", "np.nan_to_num(gappy)", "note.fillna('none')"),
        *("{gappy.notna() & (gappy < 2)}", "imputed(gappy)", "np.where(gappy.isna(), 9, gappy)"),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_term_is_the_column_that_pandas_computes(term, frame):
    column = eval(term.strip("{}"), globals(), dict(TABLE.copy().items()))
    assert_fits_as(term, column, frame(TABLE))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "term",
    ["dose > 0.2", "dose == 0.3", "dose * 10 > 2", "dose.between(0.2, 0.3)", "np.ceil(dose * 10)"],
)
def test_single_precision_keeps_its_side_of_a_threshold(term, dtype):
    dose = (TABLE.k / 10).astype("float32")
    assert_fits_as(f"I({term})", eval(term), TABLE.assign(dose=dose.astype(dtype)))


def test_single_precision_loses_no_digits_in_a_power():
    year = TABLE.k + 2000
    assert_fits_as("I(year**3 - 8e9)", year**3 - 8e9, TABLE.assign(year=year.astype("float32")))


def test_a_factor_that_a_function_returns_is_a_factor():
    assert_fits_as("binned(k)", pd.Categorical(TABLE.k.clip(upper=3), [3, 2, 1]))


def test_a_function_for_single_numbers_does_not_hide_the_built_in():
    assert_fits_as("log(x)", np.log(TABLE.x))


@pytest.mark.parametrize("term", ["I(x * other)", "x.clip(upper=other)", "gappy.fillna(other)"])
@pytest.mark.parametrize("extra", [0, 5])
def test_a_column_in_a_variable_is_not_taken_for_a_constant(term, extra):
    other = pd.Series(np.ones(len(TABLE) + extra))  # noqa: F841
    with pytest.raises(bl.DataError, match="no column 'other'"):
        bl.glm(f"y ~ {term}", TABLE, "m")


def test_a_constant_does_not_stand_in_for_a_misspelt_or_absent_column():
    dose = 2.0  # noqa: F841
    with pytest.raises(bl.DataError, match="nearest name is 'Dose'"):
        bl.glm("y ~ I(x * dose)", TABLE.assign(Dose=1), "m")
    with pytest.raises(bl.DataError, match="uses no column"):
        bl.glm("y ~ log(dose)", TABLE, "m")


DATES = pl.from_pandas(TABLE).cast({"day": pl.Date})


@pytest.mark.parametrize(
    "table",
    [DATES, DATES.to_pandas(use_pyarrow_extension_array=True), TABLE.assign(day=TABLE.day.dt.date)],
    ids=["polars", "arrow", "objects"],
)
def test_dates_of_any_type(table):
    assert_fits_as("day.dt.year", TABLE.day.dt.year, table)
    assert list(bl.glm("y ~ day.dt.year", table, "m").marginal_effects().index) == ["day.dt.year"]
    for limit in ("START", "'2023-01-01'", "datetime.date(2023, 1, 1)"):
        assert_fits_as(f"I(day > {limit})", TABLE.day > "2023-01-01", table)


def test_dates_held_as_text_are_compared_only_where_text_sorts_as_time_does():
    iso, american = (TABLE.day.dt.strftime(form) for form in ("%Y-%m-%d", "%m/%d/%Y"))
    assert_fits_as("I(day > '2023-01-01')", TABLE.day > "2023-01-01", TABLE.assign(day=iso))
    for term, day in [
        ("I(day > '2023-01-01')", american),
        ("I(day > '1/1/2023')", iso),
        ("day.between('01/01/2023', '06/01/2023')", american),
    ]:
        with pytest.raises(bl.DataError, match="compared as text"):
            bl.glm(f"y ~ {term}", TABLE.assign(day=day), "m")


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int8(), pa.string_view())])
def test_arrow_string_views(kind):
    views = pa.array(list(TABLE.a), pa.string_view())
    views = views.dictionary_encode() if pa.types.is_dictionary(kind) else views
    table = TABLE.assign(a=pd.arrays.ArrowExtensionArray(views))
    assert_fits_as("a", TABLE.a, table)
    assert table.a.dtype.pyarrow_dtype == views.type


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_gap_that_the_formula_deals_with_is_not_missing(missing):
    table = TABLE[["gappy", "z"]]
    padded = pd.concat([table, table[:0].reindex([99])])
    fit = bl.glm("gappy.notna() ~ z", padded, missing=missing)
    assert_allclose(fit.coef, bl.glm("seen ~ z", table.assign(seen=TABLE.k != 2)).coef)
    assert_allclose(bl.glm("gappy.isna() ~ 1", table[["gappy"]]).fitted, 0.2)


@pytest.mark.parametrize(
    "terms", ["I(gappy > 2)", "gappy + gappy.isna()", "I(x.isna() | (gappy > 2))"]
)
def test_a_gap_that_it_does_not_deal_with_is_missing(terms):
    with pytest.raises(bl.DataError, match="'gappy': the value is missing"):
        bl.glm(f"y ~ {terms}", TABLE, "m")


def test_one_number_of_trials():
    size, want = 20, bl.glm("y ~ x", TABLE, "m")
    for fit in (
        bl.glm("y ~ x", TABLE, size),
        bl.glm("cbind(y, 20 - y) ~ x", TABLE),
        bl.glm("cbind(y, size - y) ~ x", TABLE),
    ):
        assert_allclose(fit.predict(TABLE[["x"]]), want.predict(TABLE))
    assays = (bl.dose_response(TABLE, "y", trials, "x", link="logit") for trials in (20, "m"))
    assert_allclose(*(assay.fit.coef for assay in assays))
    for trials, message in [(10, "exceed the 10 trials"), (20.5, "not a whole"), (-1, "negative")]:
        with pytest.raises(bl.DataError, match=message):
            bl.glm("y ~ x", TABLE, trials)


def test_a_natural_spline_spans_the_truncated_cubics_that_are_straight_at_both_ends():
    fit, knots = bl.glm("y ~ ns(x, df=4)", TABLE, "m"), np.quantile(TABLE.x, np.linspace(0, 1, 5))

    def design(x):
        cubes = np.maximum(x[:, None] - knots, 0) ** 3
        scaled = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        return np.column_stack([x**0, x, scaled[:, :-1] - scaled[:, -1:]])

    by_hand, new = bl.Model(design(TABLE.x.to_numpy()), TABLE.y, 20).fit(), np.linspace(-1, 5, 13)
    assert_allclose(fit.predict({"x": new}).eta, by_hand.predict(design(new)).eta, rtol=1e-8)
    assert_allclose(bl.glm("y ~ ns(x, knots=knots[1:-1])", TABLE, "m").coef, fit.coef)


@pytest.mark.parametrize(
    "term",
    ["bs(x, df=100000)", "ns(x, 100000)", "cr(x, df=10**5)", "poly(x, 10**5)", "bs(x, degree=900)"],
)
def test_too_large_a_basis_is_refused_before_it_is_built(term):
    with pytest.raises(bl.DataError, match="it needs .* and the limit is"):
        bl.glm(f"y ~ {term}", TABLE, "m")


def test_a_chain_of_methods_may_stand_among_grouped_terms():
    got = bl.glm("y ~ (a + x.clip(2).round(1)) * z", TABLE, "m")
    assert_allclose(got.coef, bl.glm("y ~ (a + I(x.clip(2).round(1))) * z", TABLE, "m").coef)


def test_a_constant_may_be_named_after_its_column():
    X = 2  # noqa: F841
    assert_allclose(bl.glm("y ~ I(x > X)", TABLE, 20).coef, bl.glm("y ~ I(x > 2)", TABLE, 20).coef)


@pytest.mark.parametrize(
    "terms", ["standardize(x) * a", "ns(x, df=3)", "poly(z, 2)", "I(x > x.median())"]
)
def test_a_transform_learns_from_frequency_weights_as_from_repeated_rows(terms):
    table = TABLE.assign(w=(TABLE.k - 1) ** 2)
    weighted = bl.glm(f"y ~ {terms}", table, "m", weights="w", weight_kind="frequency")
    assert_allclose(
        weighted.coef, bl.glm(f"y ~ {terms}", table.loc[table.index.repeat(table.w)], "m").coef
    )


def test_frequencies_too_large_to_repeat_are_refused_only_where_something_is_learnt():
    table, options = TABLE.assign(w=10**7), {"weights": "w", "weight_kind": "frequency"}
    assert_allclose(
        bl.glm("y ~ log(x)", table, 20, **options).coef, bl.glm("y ~ log(x)", table, 20).coef
    )
    with pytest.raises(bl.DataError, match="at most 20,000,000"):
        bl.glm("y ~ center(x)", table, 20, **options)


def test_a_result_that_has_lost_its_rows_labels_is_refused():
    with pytest.raises(bl.DataError, match="lost the labels"):
        bl.glm("y ~ x.groupby(a).apply(scale)", TABLE, 20)


def test_a_natural_spline_needs_knots_inside_its_bounds():
    with pytest.raises(bl.DataError, match="inside its bounds"):
        bl.glm("y ~ ns(x, knots=[9])", TABLE, 20)
