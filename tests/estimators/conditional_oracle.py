"""Conditional distributions by listing every outcome, and small tables to try them on."""

import json
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import special

from tests.cases import HERE

CASES = json.loads((HERE / "reference" / "conditional.json").read_text())


def outcomes(table):
    """Every vector of counts with the totals of the strata `s`, and the log of its ways."""
    y, m = table.y.to_numpy(), table.m.to_numpy()
    counts = np.array(list(product(*(range(trials + 1) for trials in m))))
    member = table.s.to_numpy()[:, None] == table.s.unique()
    counts = counts[((counts - y) @ member == 0).all(axis=1)]
    return counts, np.log(special.comb(m, counts)).sum(axis=1)


def moments(table, X, beta, offset=0.0):
    """The conditional log-likelihood, score and information."""
    (counts, log_ways), y = outcomes(table), table.y.to_numpy()
    logs = special.log_softmax(log_ways + (counts - y) @ (X @ beta + offset))
    gaps = (y - counts) @ X
    score = np.exp(logs) @ gaps
    information = (gaps - score).T * np.exp(logs) @ (gaps - score)
    return logs[(counts == y).all(axis=1)].item(), score, information


@st.composite
def tables(draw):
    """Up to eight rows in up to three strata. The seed spreads them better than shrinking would."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = rng.integers(3, 9)
    m = rng.choice([0, 1, 1, 1, 2, 3], count)
    a, b, o = rng.integers(-2, 3, (3, count))
    s = rng.integers(0, rng.integers(1, 4), count)
    return pd.DataFrame({"s": s, "m": m, "y": rng.binomial(m, 0.5), "a": a, "b": b, "o": o / 3})


def is_informative(table):
    totals = table.groupby("s")[["y", "m"]].sum()
    return ((totals.y > 0) & (totals.y < totals.m)).any()
