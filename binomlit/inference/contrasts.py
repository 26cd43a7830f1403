"""Contrasts c'β: reading them, and which of them the design determines (chapter 9).

Users state a contrast in the coefficients β. A fit works in θ, where β = transform @ θ, which has
well-conditioned columns and none for an aliased coefficient.
"""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.labels import in_order_of
from binomlit.data.matrix import Dense, Floats, Indices, Mask
from binomlit.data.rows import Block, Rows
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.rank import Basis, find_basis


def read_hypothesis(
    given: Any, value: Any, names: Sequence[str]
) -> tuple[Floats, Floats, list[Any]]:
    """C, b and labels for a user's hypothesis Cβ = b. Names are looked up, never evaluated."""
    labels, rows = _labelled_rows(given)
    if not rows:
        raise ValueError("No contrast was given.")
    contrasts = np.array([_weights(row, names) for row in rows])
    if not np.isfinite(contrasts).all() or not contrasts.any(axis=1).all():
        raise ValueError("The weights of each contrast must be finite, and not all zero.")
    labels = labels or [_describe(row, names) for row in contrasts]
    values = np.asarray(in_order_of(labels, value, "value="), dtype=float)
    if values.shape not in ((), (len(rows),)) or not np.isfinite(values).all():
        raise ValueError(f"value must be one finite number, or one for each of {len(rows)} rows.")
    return contrasts, np.broadcast_to(values, len(rows)), labels


def _labelled_rows(given: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(given, pd.DataFrame):
        return list(given.index), given.fillna(0).to_dict("records")
    if isinstance(given, str) or not np.iterable(given):
        return [], [given]
    labels = list(given.keys()) if isinstance(given, Mapping | pd.Series) else []
    entries = list(given.values() if isinstance(given, Mapping) else given)
    return ([], [given]) if entries and not any(map(np.iterable, entries)) else (labels, entries)


def _weights(row: Any, names: Sequence[str]) -> Floats:
    if not isinstance(row, str | Mapping | pd.Series):
        if np.shape(row) != (len(names),):
            raise ValueError(
                f"A contrast needs one weight for each of the {len(names)} coefficients, or a "
                f"dict of weights by name; got {row!r}."
            )
        return np.asarray(row, dtype=float)
    by_name = {row: 1.0} if isinstance(row, str) else dict(row.items())
    if unknown := [name for name in by_name if name not in names]:
        raise ValueError(
            f"No coefficient is named {unknown[0]!r}; the nearest is "
            f"{get_close_matches(str(unknown[0]), names, n=1, cutoff=0)[0]!r}. To combine "
            "coefficients, give their weights, as in {'a': 1, 'b': -1}."
        )
    return np.array([by_name.get(name, 0.0) for name in names], dtype=float)


def _describe(weights: Floats, names: Sequence[str]) -> str:
    parts = sorted(zip(weights, names), key=lambda part: part[0] < 0)
    return " ".join(
        ("- " if weight < 0 else "+ ") + f"{abs(weight):g} " * int(abs(weight) != 1) + name
        for weight, name in parts
        if weight
    ).removeprefix("+ ")


def as_contrasts(rows: Rows, chosen: Mask) -> Floats:
    """The chosen rows of a design, as an array."""
    return rows.column(lambda block: block.X.take(np.flatnonzero(chosen[block.span])).dense().T).T


def representatives(rows: Rows) -> Indices:
    """For each row, the position of the one that stands for all with its covariates and offset.

    Rows are equal if two arbitrary combinations of their entries agree to rounding error.
    """
    scale = rows.column_scale()
    mixtures = np.random.default_rng(0).uniform(1, 2, (2, len(scale))) / np.where(scale, scale, 1)
    keys = rows.column(lambda block: block.eta(mixtures))
    order = np.argsort(keys[0])
    noise = 8 * np.finfo(float).eps * (len(scale) + np.abs(keys[:, order]))
    is_new = (np.abs(np.diff(keys[:, order], prepend=-np.inf)) > noise).any(axis=0)
    return order[is_new][np.cumsum(is_new) - 1][np.argsort(order)]


def values_of(estimate: Estimate, contrasts: Floats) -> Floats:
    """c'β for each row c: ±inf or nan where it has no finite value."""
    values = np.where(is_estimable(estimate.basis, contrasts), contrasts @ estimate.beta, np.nan)
    unbounded = np.setdiff1d(np.flatnonzero(~np.isfinite(estimate.coef)), estimate.basis.aliased)
    # One at a time, so that a large contrast does not set the tolerance for a small one.
    for row in np.flatnonzero(contrasts[:, unbounded].any(axis=1)):
        values[row] = estimate.linear(Dense(contrasts[row : row + 1]))[0]
    return values


def is_estimable(basis: Basis, contrasts: Floats) -> Any:
    """Whether c'β is the same for all β that give the same rows the same η."""
    if basis.null_space is None:
        return np.ones(contrasts.shape[:-1], dtype=bool)
    noise = 1e-9 * np.abs(contrasts) @ np.abs(basis.null_space)
    return (np.abs(contrasts @ basis.null_space) <= noise).all(axis=-1)


def as_reported(basis: Basis, contrasts: Floats) -> Floats:
    """Estimable forms of contrasts among the kept coefficients, which take over what was dropped.

    A contrast that names an aliased coefficient is left as it is.
    """
    if basis.null_space is None:
        return contrasts
    aliased, completed = np.array(basis.aliased), contrasts.copy()
    among_kept = ~contrasts[:, aliased].any(axis=1, keepdims=True)
    completed[:, aliased] -= (among_kept * contrasts) @ basis.null_space
    return completed


def kept_columns(basis: Basis) -> Indices:
    return np.delete(np.arange(len(basis.transform)), basis.aliased)


def design_transform(estimate: Estimate) -> Floats:
    """Well-conditioned columns for the whole design. A separated fit keeps only a part of them."""
    transform = estimate.basis.transform
    if transform.shape[1] == len(kept_columns(estimate.basis)):
        return transform
    return find_basis(estimate.rows.derive(Block.aggregated), len(transform)).transform


def in_working_form(transform: Floats, changes: Floats) -> Floats:
    """The changes in θ that make these changes in β = transform @ θ, given as columns."""
    live = transform.any(axis=1)
    return np.linalg.solve(transform[live], changes[live]).astype(float, copy=False)


def complement(vectors: Floats) -> Floats:
    """Rows that span all that is orthogonal to the columns, whose entries are of order one."""
    left, singular, _ = np.linalg.svd(vectors)
    rows = left[:, np.count_nonzero(singular > 1e-8) :].T
    return np.where(np.abs(rows) > 1e-11, rows, 0.0)
