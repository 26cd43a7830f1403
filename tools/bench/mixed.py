"""Mixed models beside lme4's `glmer` and GPBoost, in CPU seconds on one thread.

Each entrant goes from a table to coefficients with standard errors, with its default options. The
peers use Laplace's approximation, so with one grouping factor they do not reach our maximum, and
the table says how far off they are.
"""

import shutil
import subprocess
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import binomlit as bl
from binomlit.estimators import quadrature

PREDICTORS = ["x1", "x2", "x3"]
# A call is repeated, and the least time kept, until this many seconds have been spent on it.
ENOUGH = 3.0

GLMER = """
suppressMessages(library(lme4))
given <- commandArgs(TRUE)
table <- read.csv("table.csv")
times <- c()
while (sum(times) < as.numeric(given[2])) {
  begun <- proc.time()
  fit <- suppressMessages(glmer(as.formula(given[1]), table, binomial))
  errors <- sqrt(diag(vcov(fit)))
  times <- c(times, sum((proc.time() - begun)[1:2]))
}
cat(min(times), format(fixef(fit), digits = 15))
"""


class Workload(NamedTuple):
    name: str
    rows: int
    groups: tuple[int, ...]  # of each factor
    has_slope: bool = False
    trials: int = 1
    gpboost_target: int | None = 2

    @property
    def random_part(self) -> str:
        terms = "1 + x1" if self.has_slope else "1"
        return " + ".join(f"({terms} | g{j})" for j in range(len(self.groups)))


class Timed(NamedTuple):
    seconds: float
    coef: np.ndarray


GLMER_TARGET = 10
WORKLOADS = [
    Workload("15 groups of 4 rows", 60, (15,), trials=15, gpboost_target=None),
    Workload("10⁴ groups of 10", 100_000, (10_000,)),
    Workload("500 groups of 40, with a slope", 20_000, (500,), has_slope=True),
    Workload("1,000 × 200 crossed, 10⁵ rows", 100_000, (1000, 200)),
]


def draw(workload: Workload) -> pd.DataFrame:
    """The first factor is balanced and has an sd of 1. A slope or another factor has 0.5."""
    rng, rows = np.random.default_rng(17), workload.rows
    table = pd.DataFrame(rng.normal(size=(rows, len(PREDICTORS))), columns=PREDICTORS)
    eta = table.to_numpy() @ [0.5, -0.3, 0.2] - 0.5
    for j, count in enumerate(workload.groups):
        codes = table[f"g{j}"] = rng.integers(count, size=rows) if j else np.arange(rows) % count
        eta += rng.normal(0, 0.5 if j else 1, count)[codes]
        if workload.has_slope:
            eta += rng.normal(0, 0.5, count)[codes] * table.x1.to_numpy()
    return table.assign(y=rng.binomial(workload.trials, expit(eta)), m=workload.trials)


def timed(call: Callable[[], np.ndarray]) -> Timed:
    times: list[float] = []
    while sum(times) < ENOUGH or len(times) < 2:
        begun = time.process_time()
        coef = call()
        times.append(time.process_time() - begun)
    return Timed(min(times), coef)


def ours(workload: Workload, table: pd.DataFrame) -> bl.Fit:
    formula = f"y ~ {' + '.join(PREDICTORS)} + {workload.random_part}"
    return bl.glm(formula, table, trials="m" if workload.trials > 1 else None)


def with_errors(fit: bl.Fit) -> np.ndarray:
    coef, _ = fit.coef, fit.se
    return coef.to_numpy()


def glmer(workload: Workload, table: pd.DataFrame) -> Timed | None:
    probe = ["Rscript", "-e", "library(lme4)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        return None
    formula = f"cbind(y, m - y) ~ {' + '.join(PREDICTORS)} + {workload.random_part}"
    with TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        Path(folder, "fit.R").write_text(GLMER)
        command = ["env", "OPENBLAS_NUM_THREADS=1", "Rscript", "fit.R", formula, str(ENOUGH)]
        answer = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    seconds, *coef = map(float, answer.stdout.split())
    return Timed(seconds, np.array(coef))


def gpboost(workload: Workload, table: pd.DataFrame) -> Timed | None:
    """Its slopes are uncorrelated with its intercepts, so there it has one parameter fewer."""
    if not find_spec("gpboost"):
        return None
    from gpboost import GPModel

    X = np.column_stack([np.ones(len(table)), table[PREDICTORS]])
    options = {"group_data": table.filter(like="g").to_numpy(), "likelihood": "bernoulli_logit"}
    if workload.has_slope:
        options |= {"group_rand_coef_data": table.x1.to_numpy(), "ind_effect_group_rand_coef": [1]}
    if workload.trials > 1:
        options |= {"likelihood": "binomial_logit", "weights": table.m.to_numpy(float)}

    def fit() -> np.ndarray:
        model = GPModel(**options, num_parallel_threads=1)
        model.fit(y=(table.y / table.m).to_numpy(), X=X)
        return np.asarray(model.get_coef(std_err=True))[0]

    return timed(fit)


def run(workload: Workload) -> dict[str, Any]:
    """Each entrant's time, and its distance from a fit with a far finer integral."""
    table = draw(workload)
    with threadpool_limits(1):
        own = timed(lambda: with_errors(ours(workload, table)))
        timings = {
            "binomlit": (own, None),
            "glmer": (glmer(workload, table), GLMER_TARGET),
            "GPBoost": (gpboost(workload, table), workload.gpboost_target),
        }
    with patch.object(quadrature, "TOLERANCE", 1e-8):
        best = ours(workload, table)
    entrants = {
        name: one and (one.seconds, np.abs((one.coef - best.coef) / best.se).max(), target)
        for name, (one, target) in timings.items()
    }
    return {"name": workload.name, "entrants": entrants}
