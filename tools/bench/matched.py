"""Conditional logistic regression beside R's clogit, from a formula to standard errors.

The times are CPU seconds on one thread, the best of a few. Without R, only ours are shown.
"""

import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import binomlit as bl

SLOPES = np.linspace(-0.5, 0.5, 5)
NAMES = [f"x{j}" for j in range(len(SLOPES))]
FORMULA = f"y ~ {' + '.join(NAMES)} + strata(s)"
REPEATS = 5
# In standard errors. clogit stops on the change in the log-likelihood, at 1e-9 of it.
MOST_DISAGREEMENT = 1e-4
PROGRAM = f"""
library(survival)
table <- read.csv("table.csv")
seconds <- Inf
for (i in 1:{REPEATS}) {{
  used <- system.time(fit <- clogit({FORMULA}, table, method = "exact"))
  seconds <- min(seconds, used[["user.self"]] + used[["sys.self"]])
}}
cat(format(c(seconds, coef(fit), sqrt(diag(vcov(fit)))), digits = 15))
"""


class Workload(NamedTuple):
    name: str
    strata: int
    size: int
    cases: int  # in each stratum
    target: float  # how many times as fast as clogit


WORKLOADS = [
    Workload("20,000 sets of 1:4", 20_000, 5, 1, 10),
    Workload("200 strata of 50:50", 200, 100, 50, 2),
]


def table_of(workload: Workload) -> pd.DataFrame:
    """The cases of a stratum are the rows with the highest η plus logistic noise."""
    rng, shape = np.random.default_rng(0), (workload.strata, workload.size)
    X = rng.normal(size=(*shape, len(SLOPES)))
    ranks = (X @ SLOPES + rng.logistic(size=shape)).argsort(axis=1).argsort(axis=1)
    return pd.DataFrame(X.reshape(-1, len(SLOPES)), columns=NAMES).assign(
        y=(ranks >= workload.size - workload.cases).ravel().astype(int),
        s=np.repeat(np.arange(workload.strata), workload.size),
    )


def clogit(table: pd.DataFrame) -> np.ndarray:
    """Its seconds, coefficients and standard errors; nan if R lacks the survival package."""
    probe = ["Rscript", "-e", "library(survival)"]
    if not shutil.which("Rscript") or subprocess.run(probe, timeout=120).returncode:
        return np.full(1 + 2 * len(SLOPES), np.nan)
    with TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        Path(folder, "clogit.R").write_text(PROGRAM)
        printed = subprocess.check_output(["Rscript", "clogit.R"], cwd=folder, timeout=600)
    return np.array(printed.split(), float)


def run(workload: Workload) -> dict[str, Any]:
    """Both times, once the answers are seen to agree."""
    table = table_of(workload)
    with threadpool_limits(1):
        times = repeat(
            lambda: bl.glm(FORMULA, table).se, timer=time.process_time, repeat=REPEATS, number=1
        )
    fit, theirs = bl.glm(FORMULA, table), clogit(table)
    gap = np.abs((theirs[1:].reshape(2, -1) - [fit.coef, fit.se]) / fit.se.to_numpy()).max()
    if gap > MOST_DISAGREEMENT:
        raise RuntimeError(f"On {workload.name}, clogit differs by {gap:.2g} standard errors.")
    peer = None if np.isnan(gap) else (theirs[0], gap, workload.target)
    entrants = {"binomlit": (min(times), None, None), "clogit": peer}
    return {"name": workload.name, "entrants": entrants}
