"""What a formula may say, what it is told when it is wrong, and how it meets new rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import binomlit as bl
from tests.formula.made_up import made_up

TABLE = made_up().assign(alive=lambda t: t["m"] - t["y"], log_x=lambda t: np.log(t["x"]))
TABLE["body.wt"] = TABLE["x"]


def coef(formula, table=TABLE, **options):
    return bl.glm(formula, table, **options).coef


def eta_at(fit, new):
    rows = fit._design_info.encode(new)
    return rows.X.times(fit.coef.to_numpy()) + (0 if rows.offset is None else rows.offset)


@pytest.mark.parametrize(
    ("habit", "plain", "options"),
    [
        ("cbind(y, alive) ~ x", "y ~ x", {}),
        ("cbind(y, m - y) ~ x", "y ~ x", {}),
        ("cbind(y, alive) ~ a + offset(log(x))", "y ~ a", {"offset": "log_x"}),
        ("cbind(y, alive) ~ offset(z) + offset(log_x - z)", "y ~ 1", {"offset": "log_x"}),
        ("cbind(y, alive) ~ factor(k) + as.factor(flag)", "y ~ C(k) + C(flag)", {}),
        ("cbind(y, alive) ~ C(a, contr.treatment('a1'))", "y ~ C(a, Treatment('a1'))", {}),
        ("cbind(y, alive) ~ (a + x)^2 - 1", "y ~ 0 + a * x", {}),
        ("cbind(y, alive) ~ log(body.wt) + body.wt", "y ~ log_x + x", {}),
        ("cbind(y, alive) ~ sqrt(x) + exp10(z)", "y ~ I(x**0.5) + I(10**z)", {}),
        ("cbind(y, alive) ~ poly(x, 2, raw=TRUE)", "y ~ x + I(x**2)", {}),
        ("cbind(y, alive) ~ a + x %in% a", "y ~ a / x", {}),
    ],
)
def test_habits_from_r_give_the_right_fit(habit, plain, options):
    assert_allclose(coef(habit), coef(plain, trials="m", **options))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x^2", "write I(x**2)"),
        ("y ~ log(x)**2", "write I(log(x)**2)"),
        ("y ~ I(k^2)", "^ is not a power"),
        ("y / m ~ x", "with trials="),
        ("y + alive ~ x", "cbind(successes, failures)"),
        ("cbind(y, alive) ~ x", "Leave out trials="),
        ("y ~ x + 1 | a", "a term of its own"),
        ("y ~ relevel(a, ref='a1')", "contr.treatment"),
        ("y ~ a:offset(x)", "a term of its own"),
        ("y ~ log(x, z)", "log takes 1 argument"),
        ("y ~ sin(x)", "np.sin"),
        ("y ~ C(a, 'a1')", "contr.treatment('level')"),
        ("y ~ C(a, Treatment('A1'))", "which are 'a0', 'a1', 'a2'"),
        ("y ~ C(a, levels=['a0', 'a1'])", "'a2' is not among the model's levels"),
        ("y ~ C(a, [[1], [2]])", "one finite row for each level"),
        ("y ~ log(a)", "'a' holds text"),
        ("y ~ scale(m)", "too few different values"),
        ("y ~ I(x.mean())", "one value for each row"),
        ("y ~ pd.cut(k, [1, 3, 5])", "where k = 1"),
        ("y ~ {x.map(lambda v: v)}", "Compute that column first"),
        ("y ~ x z", "backquotes"),
        ("y ~ log(x", "Cannot read the formula"),
        ("y ~ x ~ z", "Cannot read the formula"),
        ("y ~ 0", "no coefficient"),
        ("x + z", "has the form"),
        ("y ~ .^12", "limit of 200,000 products"),
    ],
)
def test_a_formula_that_cannot_be_meant_says_what_to_write(formula, message):
    with pytest.raises(bl.DataError) as caught:
        coef(formula, trials="m")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "term", ["dose", "log(dose)", "I(x * dose)", "{dose.abs()}", "C(dose)", "x - dose", "Q('dose')"]
)
def test_an_absent_column_is_never_taken_from_a_variable(term):
    dose = TABLE["x"]
    with pytest.raises(bl.DataError, match="no column 'dose'. The nearest name is 'Dose '"):
        bl.glm(f"y ~ {term}", TABLE.assign(**{"Dose ": dose}), trials="m")


@pytest.mark.parametrize("name", ["scale", "np", "id", "C", "TABLE"])
def test_an_absent_column_is_never_taken_from_a_function(name):
    for formula in (f"y ~ {name}", f"y ~ I({name} * 2)", f"{name} ~ x"):
        with pytest.raises(bl.DataError, match=f"no column '{name}'"):
            bl.glm(formula, TABLE, trials="m")


def test_the_caller_s_functions_and_options_are_found_and_kept():
    def twice(values):
        return 2 * values

    knots = [1.5, 2.5]
    fit = bl.glm("y ~ twice(z * np.pi) + bs(x, knots=knots)", TABLE, trials="m")
    knots.append(2.7)
    want = coef("y ~ I(z * 6.283185307179586) + bs(x, knots=[1.5, 2.5])", trials="m")
    assert_allclose(fit.coef, want)
    assert_allclose(fit.link.probability(eta_at(fit, TABLE)), fit.fitted)


@pytest.mark.parametrize(
    "name",
    ["dose (mg/l)", "class", "log", "1/0", "it's", 'a "b" \\', "a:b ~ c", ".", "0", "µg", "{x}"],
)
def test_any_name_is_only_a_name(name):
    table = TABLE[["y", "m"]].assign(**{name: TABLE["x"]})
    for formula, plain, label in [
        ("y ~ .", "y ~ x", name),
        (f"y ~ `{name}`", "y ~ x", name),
        (f"y ~ center(log(`{name}`))", "y ~ center(log(x))", None),
    ]:
        got = coef(formula, table, trials="m")
        assert_allclose(got, coef(plain, trials="m"))
        assert label in (None, got.index[1]) and name in got.index[1]
    assert_allclose(
        coef("y ~ 1", table, trials="m", offset=name), coef("y ~ 1", trials="m", offset="x")
    )


def test_names_and_cells_that_look_like_code_are_not_run(capsys):
    code = "print('ran')"
    table = TABLE[["y", "m"]].assign(**{f"`+{code}+`": TABLE["a"] + f"{{{code}}}", code: 1.0})
    assert coef("y ~ .", table, trials="m", weights=code).index[1] == f"`+{code}+`[T.a1{{{code}}}]"
    with pytest.raises(bl.DataError, match="no column 'log\\(x\\)'"):
        coef("y ~ 1", trials="m", offset="log(x)")
    assert capsys.readouterr().out == ""


def test_names_that_are_not_text():
    table = TABLE[["y", "m", "x"]].set_axis([0, 1, 25], axis=1)
    assert list(coef("`0` ~ .", table, trials=1).index) == ["Intercept", "25"]


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 3) + center(z) * scale(k)",
        "bs(x, df=5) + a + cr(z, df=3, constraints='center')",
        "I(x - x.mean()) + I(z > np.median(z)) + I(k / k.std())",
        "C(k) + I(a == 'a1') + I(~flag) + offset(center(z))",
        "pd.cut(x, [0, 2, 4]) + hashed(g, 2):z",
        "bs(x, knots=np.quantile(x, [0.3, 0.6]))",
    ],
)
def test_one_new_row_gets_what_it_got_in_the_fit(terms):
    fit = bl.glm(f"y ~ {terms}", TABLE, trials="m")
    copied = pickle.loads(pickle.dumps(fit._design_info))
    assert copied.names == fit._design_info.names
    for new in (TABLE.iloc[[5]], TABLE.iloc[5], dict(TABLE.iloc[5]), pl.from_pandas(TABLE)[5]):
        assert_allclose(fit.link.probability(eta_at(fit, new)), fit.fitted[5])


@pytest.mark.parametrize("term", ["x.rank()", "np.cumsum(z)", "pd.qcut(x, 3)"])
def test_a_transform_of_the_whole_column_refuses_new_rows(term):
    fit = bl.glm(f"y ~ {term}", TABLE, trials="m")
    with pytest.raises(bl.DataError, match="depends on the other rows"):
        eta_at(fit, TABLE.head(3))


def test_a_spline_goes_on_as_its_end_polynomial():
    new = {"x": [0.0, 5.0]}
    spline, cubic = (bl.glm(f"y ~ {t}", TABLE, trials="m") for t in ("bs(x, df=3)", "poly(x, 3)"))
    assert_allclose(eta_at(spline, new), eta_at(cubic, new))


@pytest.mark.parametrize(
    ("change", "row", "message"),
    [
        ({"a": ["a0", "A1"]}, 1, "'A1' is not among the model's levels.*nearest is 'a1'"),
        ({"b": ["b0", "B1"]}, 1, "'B1' is not among"),
        ({"k": [1.0, 2.5]}, 1, "2.5 is not among"),
        ({"a": [1, 2]}, 0, "1 is not among"),
        ({"x": [1, 0]}, 1, "-inf where x = 0"),
        ({"x": [1, None]}, 1, "missing"),
        ({"x": ["1", "1,5"]}, 1, "held as text"),
        ({"x": [0, 1], "a": ["a0", "new"]}, 0, "-inf"),
    ],
)
def test_bad_new_rows(change, row, message):
    fit = bl.glm("y ~ a + C(k) + log(x) + I(b == 'b1')", TABLE, trials="m")
    with pytest.raises(bl.DataError, match=message) as caught:
        eta_at(fit, TABLE.head(2).assign(**change))
    assert caught.value.row == row


def test_new_rows_are_matched_by_level_and_not_by_code():
    fit = bl.glm("y ~ a", TABLE, trials="m")
    new = {"a": pd.Categorical(["a2", "a0"], ["unused", "a2", "a0"])}
    assert_allclose(eta_at(fit, new), eta_at(fit, {"a": ["a2", "a0"]}))
    assert len(eta_at(fit, TABLE.head(0))) == 0


def test_new_rows_with_gaps_are_left_out_if_the_fit_s_were():
    new = pd.DataFrame({"x": [1, None, 2], "m": [5, 6, 7]}, index=list("pqr"))
    rows = bl.glm("y ~ x", TABLE, trials="m", missing="drop")._design_info.encode(new)
    assert list(rows.data_labels.in_use(rows.data_labels.labels)) == ["p", "r"]
    assert (list(rows.trials), list(rows.data_labels.labels)) == ([5, 7], list("pqr"))
