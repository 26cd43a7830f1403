"""Every binomlit call on the page "Coming from R or statsmodels" runs."""

import re
from pathlib import Path

import pytest

import binomlit as bl

PAGE = (Path(__file__).parents[2] / "book" / "coming-from.md").read_text(encoding="utf-8")
LAST_COLUMN = re.findall(r"^\|.*\| (`.*`) \|$", PAGE, re.MULTILINE)
CELLS = {code for cell in LAST_COLUMN for code in re.findall("`(.*?)`", cell)} - {"binomlit"}
IN_PROSE = set(re.findall(r'`(fit\.[^`]*|\w+="\w+")`', PAGE)) - set(
    re.findall(r"^\| `(.*?)` \|", PAGE, re.MULTILINE)
)


@pytest.fixture(scope="module")
def names():
    names = {}
    exec(re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    return names


@pytest.mark.filterwarnings("ignore:There are only 6 clusters")
@pytest.mark.parametrize("code", sorted(CELLS | IN_PROSE))
def test_a_call_runs(code, names):
    is_argument = re.match(r"\w+=", code)
    result = eval(f'bl.glm(f, d, trials="total", {code})' if is_argument else code, names)
    assert (result is None) == (code in ("fit.separation", "mixed.random_correlation"))


def test_the_responses_and_the_dispersion_quoted(names):
    table = names["d"]
    counted = bl.glm("cbind(dead, total - dead) ~ sex + ldose", table, overdispersion="quasi")
    assert counted.coef.equals(names["fit"].coef)
    assert f"give\n{counted.dispersion:.2f}." in PAGE
    assert bl.glm(re.search(r"`(I\(.*?)`", PAGE)[1], table).rows_used == 12
