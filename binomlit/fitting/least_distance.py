"""The shortest vector that meets some linear inequalities (chapter 7).

It is the step of a fit under the log link, and the search for a separating direction.
"""

from contextlib import suppress

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Indices


def least_distance(normals: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    """The shortest u with normals @ u ≥ bounds, and a weight for each row: zero unless it binds.

    Some bound is positive. By Lawson and Hanson's duality, u is the residual of a least-squares
    problem in weights that are not negative. If no u exists, it is nan, and the weights show why:
    they add the rows up to zero, and the bounds to more than zero.
    """
    weights, residual, unit = np.zeros(len(bounds)), 0.0, bounds.max()
    system, aim = np.vstack([normals.T, bounds / unit]), np.zeros(normals.shape[1] + 1)
    aim[-1] = 1.0
    with suppress(RuntimeError, ValueError):  # it went round in circles, or a number overflowed
        weights, residual = scipy.optimize.nnls(system, aim, maxiter=10 * len(bounds))
    return weights @ normals * (unit / residual**2 if residual > 1e-13 else np.nan), weights


def largest_distinct(values: Floats, most: int) -> Indices:
    """The places of the largest values above zero. Equal ones are taken for copies of a row."""
    places = np.flatnonzero(values > 0)
    return places[np.unique(values[places], return_index=True)[1][-most:]]
