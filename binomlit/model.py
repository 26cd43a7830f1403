"""A binomial regression: checked records, a link, and the likelihood that they make."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binomlit.data.design_info import DesignInfo
from binomlit.data.labels import (
    Labels,
    coefficient_names,
    coefficient_values,
    computed_together,
    shared_labels,
)
from binomlit.data.matrix import Floats
from binomlit.data.records import (
    MOST_COPIED,
    Records,
    as_matrix,
    check_weights,
    checked_block,
    checked_records,
    with_mean_weight_one,
)
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError
from binomlit.estimators.methods import estimate
from binomlit.fit import Fit
from binomlit.likelihood.binomial import InformationKind, Likelihood, Point
from binomlit.likelihood.last_digits import repair_derivatives, repaired_log_masses
from binomlit.likelihood.links import Link


class Model:
    """Counts y out of m, whose probability p follows g(p) = x'β + offset.

    Parameters
    ----------
    X : array, data frame, sparse matrix or Dask array
        The design, used as given: no intercept is added. At most 5,000 columns. A large array,
        in memory or mapped from a file, is not copied, and must not be changed while the model or
        its fits are in use. A Dask array stays with the workers and is computed afresh in each
        pass, so persist it first if it fits in their memory. The other inputs may be Dask's too.
    successes : array_like
        Whole numbers, or True and False.
    trials : array_like, optional
        One for each row, or one number for all. By default each row is one trial.
    link : str, SymPy expression or Link
        "logit", "probit", "cloglog", "loglog", "cauchit" or "log"; or p as an expression in η.
    offset : array_like, optional
        Added to each row's linear predictor.
    weights : array_like, optional
        Each multiplies its row's log-likelihood.
    names : sequence of str, optional
        Of the coefficients. By default a frame's column names, or else x0, x1, ...
    weight_kind : {None, "frequency", "sampling"}
        What the weights mean (chapter 9). Frequency weights count repeats of each row, and give
        the answers of the repeated rows. Sampling weights, from a survey or by inverse
        probability, give robust errors, and no answer of the fit depends on their scale. With
        None, a call that depends on the meaning of whole-number weights asks for it.

    Raises
    ------
    DataError
        Naming the first row that cannot be a binomial observation.

    Examples
    --------
    >>> model = Model([[1, 0], [1, 1]], successes=[1, 3], trials=[2, 4])
    >>> model.expected_counts([0, np.log(3)]).round(6).tolist()
    [1.0, 3.0]
    >>> round(model.fit().coef["x1"].item(), 4)
    1.0986
    """

    def __init__(
        self,
        X: Any,
        successes: Any,
        trials: Any = None,
        *,
        link: Any = "logit",
        offset: Any = None,
        weights: Any = None,
        names: Sequence[str] | None = None,
        weight_kind: str | None = None,
    ) -> None:
        self.link, self._weight_kind = Link.named(link), weight_kind
        columns = (successes, trials, offset, weights)
        if successes is None:
            raise DataError("successes must be given: one count for each row.")
        is_distributed = hasattr(X, "__dask_graph__")
        if not is_distributed:
            columns = computed_together(columns)
        data_labels = Labels(labels=shared_labels(X, *columns))
        if is_distributed:
            from binomlit.data.distributed import distribute

            self._records, self._design_info = distribute(X, columns, names, data_labels)
        else:
            matrix = as_matrix(X, data_labels)
            count, width = matrix.shape
            self._design_info = DesignInfo(
                names=coefficient_names(X, names, width), data_labels=data_labels
            )
            rows = Rows.split(checked_block(matrix, columns, self.names, data_labels))
            self._records = checked_records(
                rows, self.names, data_labels, count * width > MOST_COPIED
            )
        check_weights(self._records.rows, weight_kind, data_labels)

    @classmethod
    def _of(
        cls,
        records: Records,
        design_info: DesignInfo,
        link: Any,
        weight_kind: str | None = None,
    ) -> "Model":
        """A model of records that a higher layer has already checked."""
        model = cls.__new__(cls)
        model.link, model._records, model._design_info = Link.named(link), records, design_info
        model._weight_kind = weight_kind
        check_weights(records.rows, weight_kind, design_info.data_labels)
        return model

    def __repr__(self) -> str:
        size = f"{self._records.rows.count:,} rows, {len(self.names):,} coefficients"
        return f"<Model: {self.link.name} link, {size}>"

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self._design_info.names

    def probability(self, beta: ArrayLike) -> Floats:
        """p for each row."""
        link, at = self.link, coefficient_values(beta, self.names)
        return self._records.rows.column(lambda block: link.probability(block.eta(at)))

    def expected_counts(self, beta: ArrayLike) -> Floats:
        """m p for each row.

        Implements: count-mean (chapter 1).
        """
        return self._records.rows.column(lambda block: block.trials) * self.probability(beta)

    def loglik(self, beta: ArrayLike) -> float:
        """The log-likelihood, with its binomial coefficients; −inf if some p would exceed one."""
        link, at = self.link, coefficient_values(beta, self.names)
        total = self._records.rows.total(lambda block: repaired_log_masses(block, link, at).sum())
        return -np.inf if np.isnan(total) else float(total)

    def score(self, beta: ArrayLike) -> Floats:
        """The gradient of the log-likelihood."""
        return self._sums(beta, "none").score

    def hessian(self, beta: ArrayLike) -> Floats:
        """The matrix of second derivatives of the log-likelihood."""
        return -self._sums(beta, "observed").information

    def information(self, beta: ArrayLike) -> Floats:
        """The expected information, which is minus the Hessian only under the logit link."""
        return self._sums(beta, "expected").information

    def fit(self, method: str = "ml", overdispersion: str | None = None) -> Fit:
        """Estimate the coefficients.

        Parameters
        ----------
        method : {"ml", "firth", "mean_bias", "median_bias"}
            Maximum likelihood; the same with Jeffreys' penalty, which is Firth's bias reduction
            under the logit link only; or mean or median bias reduction under any (chapter 8).
        overdispersion : {None, "quasi", "williams", "betabinomial"}
            How to allow for more than binomial variation (chapter 11). Only with "ml".

        Raises
        ------
        FitError
            If the estimate does not exist or the iteration does not converge. Separation is not
            an error: it gives infinite coefficients and a `SeparationWarning`.
        """
        rows, kind = self._records.rows, self._weight_kind
        if kind == "sampling":
            rows = with_mean_weight_one(rows)
        groups = self._design_info.groupings, self._design_info.is_stratified
        likelihood = self._likelihood(rows)
        result = estimate(rows, likelihood, self.names, method, overdispersion, kind, *groups)
        fit = Fit(result, self._records, self._design_info)
        return fit.robust() if kind == "sampling" else fit

    def _likelihood(self, rows: Rows | None = None) -> Likelihood:
        rows = rows or self._records.rows
        return Likelihood(rows.derive(Block.aggregated), self.link, self._records.column_scale)

    def _sums(self, beta: ArrayLike, kind: InformationKind) -> Point:
        """The sums that a fit runs, with the last digits of extreme rows repaired."""
        at = coefficient_values(beta, self.names)
        return self._likelihood().at(at, kind, repair_derivatives)
