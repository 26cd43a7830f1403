"""Degrees of freedom for a CR2 covariance, from its own mean and variance (chapter 9).

A combination c'β is given by its loading a = R'c, where RR' = (X'WX)⁻¹. Its CR2 variance is a sum
of squares, one for each cluster, and P is the covariance of the terms that are squared if the
errors are independent and normal. Then Bell and McCaffrey's df = (tr P)² / tr P². Where tr P²
would take long, an upper bound stands in for it, which can only widen the limits.

Rare events, and correlation within unequal clusters, leave the variance to fewer clusters than P
allows for. So the df are capped at 2 / Σ max(κ, 1) share², from each cluster's excess kurtosis κ
and its share of the variance under that correlation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from binomlit.data.matrix import Floats, for_products
from binomlit.data.progress import tracked
from binomlit.data.rows import Rows
from binomlit.inference.clusters import Clusters
from binomlit.inference.contrasts import as_contrasts

# Multiplications that take a fraction of a second, and as many for one row of a long table.
MOST_WORK, MOST_WORK_A_ROW = 1e9, 2e5
# From here on, t is within 2.5% of the normal quantile.
AMPLE_DF = 50
_ENTRIES_AT_ONCE, _HYPOTHESES_AT_ONCE = 1 << 16, 16


@dataclass(frozen=True)
class Satterthwaite:
    """The degrees of freedom of one fit's combinations."""

    cov_factor: Floats  # of (X'WX)⁻¹
    batches: Any  # `Rows` whose blocks are `Clusters`

    def of_contrasts(self, contrasts: Floats) -> Floats:
        """For each row of `contrasts`."""
        return self._df(np.nan_to_num(for_products(contrasts) @ self.cov_factor)[:, None])

    def of_hypothesis(self, contrasts: Floats) -> float:
        """Of the Wishart matrix with the mean and total variance of the contrasts' covariance."""
        return float(self._df((contrasts @ self.cov_factor)[None])[0])

    @np.errstate(all="ignore")
    def of_rows(self, rows: Rows) -> Floats:
        """For each row of a design, however long."""
        work, df = self._work(1, is_exact=False), np.ones(rows.count)
        if rows.count * work > MOST_WORK:
            # Times a'a, the last two forms bound the sums of squares, as P_gg ≤ a'a × leverage.
            bounds = self.batches.total(Clusters.bounding_grams)
            factors = [
                for_products(self.cov_factor) @ factor_of(m) for m in (*self._means, *bounds)
            ]
            forms = rows.column(
                lambda block: np.stack([*map(block.X.row_squares, [self.cov_factor, *factors])])
            )
            df = np.fmax((forms[1:3] ** 2 / (forms[0] * forms[3:])).min(axis=0), 1.0)
        is_rough = (df < AMPLE_DF) & (rows.count * work <= MOST_WORK or work <= MOST_WORK_A_ROW)
        df[is_rough] = self.of_contrasts(as_contrasts(rows, is_rough))
        return df

    def unmeasured(self) -> Floats:
        """A factor of the part of (X'WX)⁻¹ in which a leverage of one leaves no residual."""
        gram = self.batches.total(lambda c: 0 if c.has_residual.all() else c.gram(~c.has_residual))
        return for_products(self.cov_factor) @ factor_of(
            gram + np.zeros(2 * self.cov_factor.shape[1:])
        )

    @cached_property
    def _means(self) -> Floats:
        """Quadratic forms in a, for tr P and for the variance that the cap shares out."""
        return self.batches.total(
            lambda c: np.stack([c.gram(c.has_residual * v) for v in (1, c.variance[:, None])])
        )

    def _work(self, q: int, is_exact: bool) -> float:
        """For one hypothesis of q contrasts. The constants stand for traffic to memory."""
        width = self.cov_factor.shape[1]
        clusters, rows = self.batches.total(lambda c: np.array([len(c.scale), c.scale.size], float))
        return rows * q * (width + 50) + is_exact * (clusters + 200) * (q * width) ** 2

    @np.errstate(divide="ignore")
    def _df(self, loadings: Floats) -> Floats:
        """For hypotheses along the first axis, each with q contrasts along the second.

        Implements: satterthwaite, kurtosis-cap (chapter 9).
        """
        count, q, width = loadings.shape
        if not loadings.size:
            return np.ones(count)
        # A part of the table of coefficients is treated as the whole is, so that they agree.
        is_exact = max(count, width // q) * self._work(q, is_exact=True) <= MOST_WORK
        parts = np.split(loadings, range(_HYPOTHESES_AT_ONCE, count, _HYPOTHESES_AT_ONCE))
        variances = np.concatenate(
            [self._variances(some, is_exact) for some in tracked(parts, "Degrees of freedom")]
        )
        return np.maximum(q * (q + 1) / variances, 1.0)

    def _variances(self, loadings: Floats, is_exact: bool) -> Floats:
        """The total variance of the q² entries, or what the cap makes it, if that is more.

        It is Σ (tr P_gh)² + tr P_gh² over all pairs. For g ≠ h, P_gh = −T_g T_h', so the sum over
        pairs comes from one sum over clusters.
        """
        count, q, _ = loadings.shape
        both = np.stack([_standardised(loadings, mean) for mean in self._means])
        most_rows = _ENTRIES_AT_ONCE // (count * q)
        total = self.batches.total(
            lambda batch: sum(_sums(piece, both, is_exact) for piece in batch.pieces(most_rows))
        )
        S = total[:, 2:].reshape(count, *[q, loadings.shape[2] * is_exact] * 2)
        pairs = (S * (S + S.swapaxes(1, 3))).sum(axis=(1, 2, 3, 4))
        return np.maximum(total[:, 0], total[:, 1] + pairs)


def factor_of(matrix: Floats, least: float = 0.0) -> Floats:
    """R with R R' equal to a symmetric matrix that has no negative eigenvalue.

    It has no column for a direction whose variance is rounding error, or under `least`.
    """
    if not matrix.max(initial=0.0) > least:
        return matrix[:, :0]
    triangle, order, rank, _ = lapack.dpstrf(matrix, max(least, 1e-14 * matrix.max()))
    return np.triu(triangle[:rank]).T[np.argsort(order)]


def _standardised(loadings: Floats, mean: Floats) -> Floats:
    """The same hypotheses, with the identity as the mean of their estimated covariance."""
    values, axes = np.linalg.eigh(np.tensordot(loadings, mean, 1) @ loadings.mT)
    return axes.mT @ loadings / np.sqrt(np.where(values > 0, values, np.inf))[..., None]


def _sums(clusters: Clusters, loadings: Floats, is_exact: bool) -> Floats:
    """For each hypothesis: the cap's sum, that over single clusters, and the entries of Σ T'T.

    Without those entries the second is a bound on the whole, and exact for means of equal rows.
    """
    # Z_g a for each of the two loadings, by hypothesis, cluster, contrast and row.
    plain, capped = (clusters.times(loadings) * clusters.has_residual).swapaxes(2, 3)
    inflated, copies = plain * np.sqrt(clusters.inflation)[:, None], clusters.copies
    cap = _paired(capped, capped) @ (copies * clusters.cap)
    if not is_exact:
        return np.column_stack([cap, _paired(plain, inflated) @ copies])
    Z = clusters.times(np.eye(loadings.shape[-1])).transpose(1, 2, 0)
    T = inflated @ Z
    own = (_paired(plain, plain) - _paired(T, T)) @ copies
    flat = T.reshape(len(T), len(Z), -1) * np.sqrt(copies)[:, None]
    return np.column_stack([cap, own, (flat.mT @ flat).reshape(len(T), -1)])


def _paired(A: Floats, B: Floats) -> Floats:
    """tr(AA') tr(BB') + tr(AA'BB') over the last two axes."""
    product = np.einsum("...ij,...ij->...", A, A) * np.einsum("...ij,...ij->...", B, B)
    if 1 in A.shape[-2:]:  # one contrast, or one row, of which B is a multiple of A
        return 2 * product
    return product + np.square(A.mT @ B).sum(axis=(-2, -1))
