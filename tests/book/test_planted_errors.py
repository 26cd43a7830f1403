"""Errors are drawn by the stated rule, and only what a chapter notices counts as a catch."""

import ast
import json

import pytest

from tools.mutants import ROOT, PlantedError, planted_errors, sample
from tools.mutants.chapter import run_cells
from tools.mutants.formulas import all_errors, errors_in, formula_errors, not_formulas
from tools.mutants.runner import BrokenChapter, named_chapters, trials
from tools.mutants.sample import Rate, draw
from tools.mutants.switches import compile_with_switches

ERRORS = planted_errors()


def notebook(folder, *sources, name="chapter"):
    path = folder / f"{name}.ipynb"
    cells = ["from binomlit.book import check", *sources]
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": s} for s in cells]}))
    return path


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: f"{error.chapter}: {error.what}")
def test_each_listed_error_has_one_place_in_the_library(error):
    assert error.file.startswith("binomlit/") and not error.file.startswith("binomlit/book/")
    assert (ROOT / "book" / f"{error.chapter}.ipynb").exists()
    compile_with_switches(error.file, {0: error})


def test_there_are_enough_and_on_both_sides():
    for errors, fewest in [(ERRORS, 30), (formula_errors(), 1000)]:
        assert len(errors) >= fewest
        assert {"symbolic" in error.file for error in errors} == {True, False}


@pytest.mark.parametrize(
    ("source", "spoiled"),
    [
        ("a - b * c", ["a + b * c", "a - b / c"]),
        ("é = -(a + b) ** 2", ["é = (a + b) ** 2", "é = -((a + b) * 2)", "é = -(a - b) ** 2"]),
        ("a /= b @ c", ["a *= b @ c", "a /= b @ (1 / c)"]),
        ("a[i + 1].reshape(n * k).sum(axis=-d) if b - c < 0 else 0 * d", []),
        ("f('x' * n, [1] * n + b, f'{a - b}', -1, -np.inf)", []),
    ],
)
def test_each_operator_of_a_formula_is_spoiled_once(source, spoiled):
    errors = [error for _, error in errors_in("binomlit/x.py", source)]
    texts = [source[: e.start] + e.new + source[e.start + len(e.old) :] for e in errors]
    assert [ast.unparse(ast.parse(text)) for text in texts] == spoiled


def test_every_part_that_is_left_out_exists_and_has_a_reason():
    names = {f"{name}." for name, _ in all_errors()}
    for part, reason in not_formulas().items():
        assert reason and any(name.startswith(f"{part}.") for name in names), part


def test_a_sample_is_even_seeded_and_steady_under_edits():
    population = {str(i): i for i in range(1000)}
    drawn = draw(population, 100, 1)
    assert len(set(drawn)) == 100 and 400 < sum(drawn) / 100 < 600
    assert len(set(drawn) & set(draw(population, 100, 2))) < 25
    assert len(set(drawn) & set(draw({"new": -1} | population, 100, 1))) >= 99


def test_a_record_reads_back_and_keeps_the_other_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "RECORD", tmp_path / "recorded.json")
    rates = {"formulas": Rate(7, 1000, 50, 40, 5, 1), "misprints": Rate(8, 900, 20, 19)}
    for kind, rate in rates.items():
        sample.record({kind: rate})
    assert sample.recorded() == rates and rates["formulas"].percent == 90


def test_a_module_names_its_chapters():
    assert named_chapters("binomlit/likelihood/links.py") == ("04", "06")


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        ("print('something else')", "passed"),
        ("check.exact('a-claim', 1, 2)", "caught"),
        ("assert 1 == 2", "stopped"),
        ("check.exact('a-claim', 0.5, 2)", "stopped"),
    ],
)
def test_only_a_failed_check_is_a_catch(tmp_path, source, ending):
    assert run_cells(notebook(tmp_path, source)).ending == ending


def test_each_error_is_planted_alone_and_in_memory(tmp_path):
    file, old = "binomlit/likelihood/mass.py", "r = 1 / (n * n)"
    before = (ROOT / file).read_bytes()
    news = ["r = 1 / n", "r = nothing", "r = 1 / n / n", "while True: pass"]
    errors = [PlantedError("", "", file, old, new) for new in news]
    errors += [PlantedError("", "", file, "return 2 * _half_deviance", "return _half_deviance")]
    start = "import numpy as np; from binomlit.likelihood.mass import stirling_error as s"
    value = "s(np.array(20.0))"
    notebooks = [
        notebook(tmp_path, start, value, name="06-runs-it"),
        notebook(tmp_path, start, f"check.numerical('c', {value}, 0.0041663, rtol=1e-5)"),
    ]
    results = trials(errors, notebooks, seconds=4)
    endings = [result.ending for result in results]
    assert endings == ["caught", "stopped", "survived", "stopped", "unreached"]
    assert results[0] == ("caught", "chapter", "c")
    assert (ROOT / file).read_bytes() == before


def test_a_listed_error_is_given_the_time_to_reach_its_check(tmp_path):
    file, old = "binomlit/likelihood/mass.py", "r = 1 / (n * n)"
    errors = [PlantedError(chapter, "", file, old, "r = 1 / n") for chapter in ("chapter", "")]
    start = "import time, numpy as np; from binomlit.likelihood.mass import stirling_error as s"
    slow_if_wrong = (
        "value, end = s(np.array(20.0)), time.process_time() + 3\n"
        "while abs(value - 0.0041663) > 1e-7 and time.process_time() < end: pass\n"
        "check.numerical('c', value, 0.0041663, rtol=1e-5)"
    )
    listed, drawn = trials(errors, [notebook(tmp_path, start, slow_if_wrong)], seconds=2)
    assert listed.ending == "caught" and drawn.ending != "caught"


def test_no_catch_counts_if_a_chapter_fails_untouched(tmp_path):
    with pytest.raises(BrokenChapter, match="a-claim"):
        trials(ERRORS[:1], [notebook(tmp_path, "check.exact('a-claim', 1, 2)")])
