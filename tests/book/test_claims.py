"""Every result has a check, every check has a result, and the founding claims are all there."""

from collections import Counter

import pytest
from docutils import nodes
from docutils.utils import new_document

from binomlit.book import verdicts
from tests.book.pages import MUST_BE_CHECKED, PAGES, ROOT, Page, each_page

IDENTITIES = """
    count-model link-on-probability likelihood log-likelihood coefficient-is-constant inverse-logit
    count-mean count-variance score-in-probability general-score logit-link-derivative logit-score
    count-residual proportion-is-not-a-trial exercise-contribution exercise-predictor-scale
    exercise-single-bernoulli endpoint-probabilities group-log-likelihood zero-log-zero
    log-likelihood-in-eta logistic-derivative score-in-eta curvature-in-eta endpoint-scores
    logit-hessian pooled-estimate pooled-endpoints valid-is-not-correct endpoint-influence
    altering-extremes zero-count-is-not-zero-probability bernoulli-likelihood
    bernoulli-log-likelihood iterative-maximum logistic-cdf probit-cdf threshold-model
"""
WORKED_IN_FRACTIONS = """
    example-two-groups example-log-three example-intercept-score exercise-expected-count
    exercise-intercept-score
"""
FOUNDING_CLAIMS = {
    **dict.fromkeys(IDENTITIES.split(), {"proved"}),
    **dict.fromkeys(WORKED_IN_FRACTIONS.split(), {"exact", "numerical"}),
    "record-check": {"exact"},
}
LABELS = Counter(label for page in PAGES for label in page.labels)


def unchecked(page):
    needed = {label for kind, label in page.boxes if kind in MUST_BE_CHECKED}
    return needed - {check["claim"] for check in page.checks}


@each_page
def test_every_result_example_and_exercise_has_a_check(page):
    assert not unchecked(page)


@each_page
def test_every_check_names_a_claim_in_the_book(page):
    assert not {check["claim"] for check in page.checks} - LABELS.keys()


def test_labels_are_unique_in_the_book():
    assert not [label for label, count in LABELS.items() if count > 1]


def test_the_first_three_chapters_hold_their_44_claims_at_full_strength():
    assert len(FOUNDING_CLAIMS) == 44
    chapters = [page for page in PAGES if page.path.name[:2] in ("01", "02", "03")]
    passed = {(check["claim"], check["strength"]) for page in chapters for check in page.checks}
    needed = {(claim, each) for claim, strengths in FOUNDING_CLAIMS.items() for each in strengths}
    assert not needed - passed


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("```{prf:lemma} Title\n:label: a\nWords.\n```", {"a"}),
        (":::{prf:example}\n:class: wide\n:label: a\n:::", {"a"}),
        ("```{exercise-start}\n:label: a\n```", {"a"}),
        ("```{exercise} Title\n:label: a\n:class: unsolved\nWords.\n```", set()),
        ("```{prf:theorem} Bare\nWords.\n```", {"unlabelled: Bare"}),
        ("```{prf:definition} Title\n:label: a\n```\n```{prf:proof}\nWords.\n```", set()),
    ],
)
def test_a_result_without_a_check_is_noticed(tmp_path, text, missing):
    (tmp_path / "page.md").write_text(text)
    assert unchecked(Page(tmp_path / "page.md")) == missing


def test_the_ledger_reads_back_the_line_that_a_check_leaves(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "book" / "_ext")
    from claims import CLAIM_IN_LINE, check_lines

    shown = []
    monkeypatch.setattr(verdicts, "display", lambda line, **_: shown.append(line["text/html"]))
    verdicts.Verdict("a-claim", "0 < p", illustration=True).passed("numerical", "2 values")
    page = new_document("page")
    page += [nodes.raw("", "<p>Other output</p>"), nodes.raw("", shown[0])]
    ((_, check),) = check_lines(page)
    assert (check.claim, check.strength) == ("a-claim", "illustration, numerical")
    assert "0 &lt; p; 2 values" in check.html and "a-claim" not in check.html
    assert CLAIM_IN_LINE.format("a-claim") in shown[0]
