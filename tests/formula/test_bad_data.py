"""What bad and awkward data get, on pandas and on Polars."""

import datetime
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import binomlit as bl

CLEAN = {
    "dead": [1, 4, 9, 2, 6, 8],
    "total": [10, 10, 12, 10, 11, 10],
    "dose": [1.0, 2.0, 4.0, 1.0, 2.0, 4.0],
    "sex": ["M", "M", "M", "F", "F", "F"],
}
FORMULA = "dead ~ sex + log(dose)"
both = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def edited(**changes):
    """The clean columns, with a list replacing a column and a dict replacing some cells."""
    columns = dict(CLEAN)
    for name, change in changes.items():
        is_cells = isinstance(change, dict)
        columns[name] = (
            [change.get(row, cell) for row, cell in enumerate(CLEAN[name])] if is_cells else change
        )
    return columns


def with_rows(*rows):
    return {name: [*CLEAN[name], *(row[j] for row in rows)] for j, name in enumerate(CLEAN)}


def fitted(table, formula=FORMULA, **options):
    return bl.glm(formula, table, **{"trials": "total", **options})


def assert_as_clean(fit, formula=FORMULA):
    clean = fitted(pd.DataFrame(CLEAN), formula)
    pd.testing.assert_series_equal(fit.coef, clean.coef, rtol=1e-10)
    assert_allclose([fit.loglik, fit.df_resid], [clean.loglik, clean.df_resid])


def refusal(table, formula=FORMULA, **options):
    with pytest.raises(bl.DataError) as caught:
        fitted(table, formula, **options)
    return caught.value


FAULTS = [
    ({"dead": {2: 13}}, 2, "'dead': 13 successes exceed the 12 trials"),
    ({"dead": {1: -1}}, 1, "'dead': -1 is negative"),
    ({"dead": [0.0, 0.4, 0.75, 0.2, 0.5, 0.8]}, 1, "0.4 looks like a proportion"),
    ({"total": [10.0, 10, 12, 10.5, 11, 10]}, 3, "'total': 10.5 is not a whole number"),
    ({"dose": {4: np.inf}}, 4, "'dose': inf is not finite"),
    ({"dose": {3: 0.0}}, 3, "'log(dose)': it meets -inf where dose = 0.0"),
    ({"dose": {3: -1.0}}, 3, "'log(dose)': it meets nan where dose = -1.0"),
    ({"dose": {2: None}}, 2, "'dose': the value is missing"),
    ({"dose": {2: np.nan}}, 2, 'missing="drop"'),
    ({"total": {5: None}}, 5, "'total': the value is missing"),
    ({"sex": {1: " "}}, 1, "'sex': the value is missing"),
    ({"sex": {0: "m"}}, 0, "'m' differs from 'M' only in case or spaces"),
    ({"sex": {3: "F ", 4: "F "}}, 3, "'F ' differs from 'F'"),
    ({"sex": {2: "M."}}, 2, "'M.' differs from 'M' only in a stray mark"),
    ({"sex": {5: "F\u00a0"}}, 5, "write C(sex)"),
    ({"dose": ["1", "2", "4", "1,5", "2", "4"]}, 3, "'1,5' is a number held as text"),
    ({"dose": ["0,5", "2", "1.000", "0,5", "2", "4"]}, 2, "'1.000' is a number held as text"),
    ({"dose": ["1", "<0.1", "4", "1", "2", "4"]}, 1, "'<0.1' is text: a bound"),
    ({"dose": ["1", "2", "n.d.", "1", "2", "4"]}, 2, "na_values=['n.d.']"),
    ({"dose": ["1", "2", "4", "1", "2", "4"]}, 0, "If the values are labels, write C(dose)"),
    ({"dose": ["1 mg", "2 mg", "4 mg"] * 2}, 0, "with no unit"),
    ({"dose": ["1%", "2%", "4%"] * 2}, 0, "with no unit"),
    ({"total": ["10", "10", "12", "ten", "11", "10"]}, 3, "'ten' is text"),
    ({"dead": ["1", "4", "9", "2", "?", "8"]}, 4, "'?' is text"),
]


@both
@pytest.mark.parametrize(("changes", "row", "message"), FAULTS)
def test_a_fault_is_named_by_row_column_and_value(frame, changes, row, message):
    error = refusal(frame(edited(**changes)))
    assert (error.row, message in str(error)) == (row, True), error


@pytest.mark.parametrize("shift", range(7))
def test_the_first_bad_row_wins_whatever_its_cause(shift):
    faults = [("dead", 99), ("dose", 0), ("dose", None), ("sex", "m"), ("dose", "<1")]
    faults += [("total", np.inf), ("sex", "")]
    table = pd.concat([pd.DataFrame(CLEAN)] * 2, ignore_index=True).astype(object)
    for row, (name, cell) in enumerate(faults[shift:] + faults[:shift], start=2):
        table.loc[row, name] = cell
    error = refusal(table.set_axis(list("abcdefghijkl")), "dead ~ sex + center(log(dose))")
    assert error.row == 2
    assert str(error).startswith("Row 2 (label c), column") and faults[shift][0] in str(error)


@pytest.mark.parametrize(
    "term", ["poly(log(dose), 2)", "bs(log(dose), df=3)", "scale(1 / dose)", "cr(log(dose), df=3)"]
)
def test_an_infinity_inside_a_transform_is_traced_to_its_row(term):
    assert refusal(pd.DataFrame(edited(dose={4: 0.0})), f"dead ~ {term}", missing="drop").row == 4


@both
def test_dropped_rows_are_counted_and_have_nan(frame):
    table = frame(with_rows((3, 10, None, "X"), (None, None, None, ""), (None, 5, 2.0, "m")))
    with pytest.warns(bl.FitWarning, match=r"Dropped 2 of 8 rows .*1 in 'dead', 1 in 'dose'"):
        fit = fitted(table, missing="drop")
    assert_as_clean(fit)
    assert list(np.isnan(fit.fitted)) == [False] * 6 + [True] * 3
    assert len(fit._design_info.column("sex").values) == 9


def test_positions_count_the_dropped_rows():
    table = pd.DataFrame(edited(dose={0: None}, dead={4: 12}))
    assert refusal(table, missing="drop").row == 4


@both
def test_only_a_wholly_empty_row_is_ignored(frame):
    columns = with_rows((None, None, None, " "))
    fit = fitted(frame(columns | {"note": [None] * 6 + [""]}))
    assert_as_clean(fit)
    assert np.isnan(np.asarray(fit.fitted)[6])
    assert refusal(frame(columns | {"note": [None] * 6 + ["lost"]})).row == 6


@both
def test_a_row_of_totals_is_refused_only_if_both_label_and_trials_say_so(frame):
    error = refusal(frame(with_rows((30, 63, 14.0, "Total"))), "dead ~ dose")
    assert error.row == 6 and "'Total' seems to mark a total" in str(error)
    for row in [(30, 63, 14.0, "X"), (3, 10, 14.0, "Total")]:
        assert fitted(frame(with_rows(row)), "dead ~ dose").df_resid == 5


def test_blank_text_in_columns_of_numbers_is_empty():
    assert_as_clean(fitted(pd.DataFrame(with_rows(("", " ", "", "")))))


@both
@pytest.mark.parametrize("formula", [FORMULA, "dead ~ C(sex, Sum) + poly(dose, 2)"])
@pytest.mark.parametrize(("trials", "weight"), [(0, 1), (5, 0)])
def test_rows_that_count_for_nothing_shape_nothing(frame, formula, trials, weight):
    columns = with_rows((0, trials, 50.0, "A"), (0, trials, 2.0, "F"))
    fit = fitted(frame(columns | {"w": [1] * 6 + [weight] * 2}), formula, weights="w")
    assert_as_clean(fit, formula)
    assert_allclose(np.asarray(fit.fitted)[6:], [np.nan, np.asarray(fit.fitted)[4]])
    assert fit.rows_dropped == 0


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(CLEAN).convert_dtypes(),
        pd.DataFrame(CLEAN).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(CLEAN).astype(object),
        pd.DataFrame(CLEAN).astype({"dead": "uint8", "total": "uint8", "dose": "float16"}),
        pd.DataFrame(CLEAN).astype({"dead": "category", "dose": "Sparse[float]"}),
        pd.DataFrame(edited(dose=[Decimal(x) for x in CLEAN["dose"]])),
        pd.DataFrame(edited(sex=pd.Categorical(CLEAN["sex"], ["A", "F", "f", "M"]))),
        pd.DataFrame(CLEAN, index=[7] * 6),
        pd.DataFrame(CLEAN, index=pd.MultiIndex.from_product([[1, 2], list("abc")])),
        pd.concat([pd.DataFrame(CLEAN), pd.DataFrame([[[], 1]] * 6, columns=[0, 0])], axis=1),
        pl.DataFrame(CLEAN).cast({"dose": pl.Decimal(8, 2), "sex": pl.Categorical}),
        pl.DataFrame(CLEAN).cast(
            {"dead": pl.UInt8, "total": pl.Int128, "sex": pl.Enum(["A", "F", "M"])}
        ),
        pl.DataFrame(CLEAN).to_pandas(use_pyarrow_extension_array=True),
        pl.DataFrame(CLEAN)
        .cast({"sex": pl.Categorical})
        .to_pandas(use_pyarrow_extension_array=True),
        CLEAN,
    ],
)
def test_the_type_of_a_column_makes_no_difference(table):
    assert_as_clean(fitted(table))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
@pytest.mark.parametrize("name", CLEAN)
def test_a_null_in_a_nullable_column_is_missing(backend, name):
    table = pd.DataFrame(edited(**{name: {3: None}})).convert_dtypes(dtype_backend=backend)
    assert refusal(table).row == 3


def test_polars_needs_no_pyarrow():
    code = f"""
import sys, datetime
sys.modules["pyarrow"] = None
import polars as pl, binomlit as bl
table = pl.DataFrame({CLEAN}).with_columns(day=datetime.date(2020, 1, 1))
fit = bl.glm("dead ~ sex + dose + C(day)", table, trials="total")
print(*fit.coef.index, fit._design_info.encode(table).X.shape)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "Intercept sex[T.M] dose (6, 3)", run.stderr


def test_the_reference_is_first_by_code_point_or_in_a_category_s_own_order():
    levels = ["b", "Z", "é"] * 2
    own = ["é", "b", "Z"]
    for table, names in [
        (pd.DataFrame(edited(g=levels)), ["g[T.b]", "g[T.é]"]),
        (pl.DataFrame(edited(g=levels)).cast({"g": pl.Categorical}), ["g[T.b]", "g[T.é]"]),
        (pd.DataFrame(edited(g=pd.Categorical(levels, own))), ["g[T.b]", "g[T.Z]"]),
        (pl.DataFrame(edited(g=levels)).cast({"g": pl.Enum(own)}), ["g[T.b]", "g[T.Z]"]),
    ]:
        assert list(fitted(table, "dead ~ g").coef.index[1:]) == names


@pytest.mark.parametrize(
    "levels",
    [["<25", "25-34", "35+"], ["0", "1-9", "10+"], ["1st", "2nd", "3rd"], ["<5", ">=5", "n/a"]]
    + [["A1", "A2", "NA"], ["2020-01", "2020-02", "2020-03"], ["a b", "ab c", "a+"]],
)
def test_ordinary_labels_raise_no_alarm(levels):
    assert len(fitted(edited(g=levels * 2), "dead ~ g").coef) == 3


def test_c_or_tidying_says_that_odd_levels_are_meant():
    table = edited(sex={0: "m"}, code=["1", "2", "1,5"] * 2)
    assert len(fitted(table, "dead ~ C(sex) + C(code)").coef) == 5
    tidied = fitted(table, "dead ~ {sex.str.upper()} + log(dose)")
    assert_allclose(tidied.coef, fitted(CLEAN).coef)
    assert refusal(table, "dead ~ I(sex == 'M')").row == 0


@both
def test_true_is_the_success_and_text_must_name_its_event(frame):
    status = ["dead", "alive", "dead", "dead"]
    table = frame({"the status": status, "died": [cell == "dead" for cell in status]})
    with pytest.raises(bl.DataError, match="'alive', 'dead' is the event") as caught:
        bl.glm("`the status` ~ 1", table)
    advised = str(caught.value).partition("as in ")[2].replace("...", "1")
    for formula in (advised, "died ~ 1", "`the status` != 'alive' ~ 1", "I(~died == 0) ~ 1"):
        assert_allclose(bl.glm(formula, table).coef, np.log(3))
    with pytest.raises(bl.DataError, match="'Dead', which is in no row.*nearest is 'dead'"):
        bl.glm("I(`the status` == 'Dead') ~ 1", table)


@both
def test_dates_are_neither_numbers_nor_levels_until_the_formula_says(frame):
    table = frame(edited(day=[datetime.datetime(2020, 1, int(x)) for x in CLEAN["dose"]]))
    assert "days since" in str(refusal(table, "dead ~ day"))
    assert len(fitted(table, "dead ~ C(day)").coef) == 3
    assert_allclose(fitted(table, "dead ~ {day.dt.day}").coef, fitted(table, "dead ~ dose").coef)


def test_small_integers_do_not_wrap_round_and_booleans_add():
    table = pd.DataFrame(edited(x=np.uint8([20, 90, 200] * 2), p=[True] * 6, q=[True, False] * 3))
    for term, column in [
        ("I(x * x)", [400, 8100, 40000] * 2),
        ("I(p + q)", [2, 1] * 3),
        ("I(-q)", [-1, 0] * 3),
    ]:
        want = fitted(table.assign(z=column), "dead ~ z").coef
        assert_allclose(fitted(table, f"dead ~ {term}").coef, want)


def test_the_frame_is_not_changed_and_later_changes_do_not_reach_the_fit():
    numbers = np.array([CLEAN["dead"], CLEAN["total"], CLEAN["dose"]], dtype=float).T
    table = pd.DataFrame(numbers, columns=["dead", "total", "dose"], copy=False)
    table["sex"], table["site"] = pd.Categorical(CLEAN["sex"], ["X", "F", "M"]), list("aabbcc")
    before = table.copy()
    fit = fitted(table, "dead ~ sex + dose")
    pd.testing.assert_frame_equal(table, before)
    numbers[:] = 0
    table.loc[0, ["sex", "site"]] = ["X", "z"]
    assert_as_clean(fit, "dead ~ sex + dose")
    assert list(fit._design_info.column("site").series()) == list("aabbcc")
    assert list(fit._design_info.variables(fit._records.rows)["dose"]) == CLEAN["dose"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ id", "'id' has 20,000 levels"),
        ("y ~ C(number)", "'C(number)' has 20,000 levels"),
        ("y ~ a * b", "'a:b' needs 10,100 coefficients"),
        ("y ~ a * poly(number, 30) + b * poly(number, 30)", "The formula needs 6,200"),
    ],
)
def test_too_wide_a_model_is_refused_before_it_is_built(formula, message):
    number = np.arange(20_000)
    table = pd.DataFrame({"y": number % 2, "number": number / 20_000})
    for name, codes in {"id": number, "a": number % 100, "b": number % 101}.items():
        table[name] = [f"{name}{code}" for code in codes]
    tracemalloc.start()
    try:
        error = refusal(table, formula, trials=None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert message in str(error) and "limit is 5,000" in str(error)
    assert peak < 40e6


def test_too_many_numbers_are_refused_before_they_are_stored():
    x = np.linspace(-1, 1, 150_000)
    formula = "y ~ " + ":".join(f"poly(x + {shift}, 8, raw=True)" for shift in range(4))
    assert "limit is 500,000,000" in str(refusal({"y": x > 0, "x": x}, formula, trials=None))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.DataFrame(CLEAN).iloc[:0], {}, "no rows to fit"),
        (pl.DataFrame(CLEAN).clear(), {}, "no rows to fit"),
        (edited(dose=[None] * 6), {"missing": "drop"}, "each misses one of 'dose'"),
        (edited(w=[0] * 6), {"weights": "w"}, "nothing to fit"),
        (edited(dose=[[1]] * 6), {}, "one number, word or date in each row"),
        (pd.DataFrame(CLEAN).iloc[:, [0, 1, 2, 3, 2]], {}, "more than one column named 'dose'"),
        (pd.DataFrame(CLEAN).set_index("sex"), {}, "reset_index"),
        (pl.LazyFrame(CLEAN), {}, "collect"),
        ("data.csv", {}, "read_csv"),
        (CLEAN, {"offset": 2.0}, "takes the name of a column"),
        (CLEAN, {"trials": np.ones(6)}, "takes the name of a column"),
    ],
)
def test_a_table_that_cannot_be_fitted_says_why(table, options, message):
    error = refusal(table, **options)
    assert error.row is None and message in str(error), error
