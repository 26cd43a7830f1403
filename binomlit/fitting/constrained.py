"""Linear constraints: the equations of a hypothesis (chapter 9), and inequalities (chapter 7)."""

from dataclasses import replace

import numpy as np
import scipy

from binomlit.data.matrix import Floats
from binomlit.fitting.newton import NEGLIGIBLE_STEP, Objective, OptimiserResult, maximise
from binomlit.likelihood.binomial import Point


class Restricted:
    """The objective at θ = origin + directions @ free, for the θ with constraints @ θ = values.

    The constraints, which must be independent, are solved for as many of the parameters as
    there are constraints. The others stay free, and keep their meaning.
    """

    def __init__(self, objective: Objective, constraints: Floats, values: Floats) -> None:
        self.objective, scale = objective, objective.column_scale
        count, width = constraints.shape
        order = np.flatnonzero(constraints.any(axis=0))
        if len(order) > count:
            scaled = constraints / np.where(scale > 0, scale, 1.0)
            order = scipy.linalg.qr(scaled, mode="r", pivoting=True, check_finite=False)[1]
        self.bound, self.free = order[:count], np.delete(np.arange(width), order[:count])
        solved = np.linalg.solve(
            constraints[:, self.bound], np.column_stack([values, -constraints[:, self.free]])
        )
        self.origin, self.directions = np.zeros(width), np.eye(width)[:, self.free]
        self.origin[self.bound], self.directions[self.bound] = solved[:, 0], solved[:, 1:]
        self.column_scale = scale @ np.abs(self.directions)

    def theta(self, free: Floats) -> Floats:
        return self.origin + self.directions @ free

    def at(self, free: Floats) -> Point:
        point = self.objective.at(self.theta(free))
        information = self._along(self._along(point.information).T)
        return replace(point, score=point.score @ self.directions, information=information)

    def _along(self, rows: Floats) -> Floats:
        """rows @ directions, sparing the product with the part that is an identity matrix."""
        return rows.take(self.free, 1) + rows.take(self.bound, 1) @ self.directions[self.bound]

    def maximise(
        self, start: Floats, max_iter: int = 500, tolerance: float = NEGLIGIBLE_STEP
    ) -> OptimiserResult:
        """From a whole θ, which need not meet the constraints, to a whole θ that does.

        The result's `point` is in the free parameters.
        """
        result = maximise(self, start[self.free], max_iter, tolerance)
        return result._replace(theta=self.theta(result.theta))


def least_distance(normals: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    """The shortest u with normals @ u ≥ bounds, and a weight for each row: zero unless it binds.

    Some bound is positive. By Lawson and Hanson's duality, u is the residual of a least-squares
    problem in weights that are not negative. If nothing is left of that, there is no u: it is nan.
    """
    unit, aim = bounds.max(), np.append(np.zeros(normals.shape[1]), 1.0)
    weights, residual = nonnegative_fit(np.vstack([normals.T, bounds / unit]), aim)
    return weights @ normals * (unit / residual**2 if residual > 1e-13 else np.nan), weights


def nonnegative_fit(columns: Floats, aim: Floats) -> tuple[Floats, float]:
    """Least squares with no negative weight, and its residual's length: nan if it breaks down."""
    try:
        return scipy.optimize.nnls(columns, aim, maxiter=10 * columns.shape[1])
    except (RuntimeError, ValueError):  # it went round in circles, or a number had overflowed
        return np.zeros(columns.shape[1]), np.nan
