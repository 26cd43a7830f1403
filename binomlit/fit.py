"""The result of a fit. It holds the estimate, and hands each question to the module for it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats, Indices
from binomlit.data.records import Records
from binomlit.errors import FitError
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.separation.decision import Separation
from binomlit.likelihood.links import Link

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from binomlit.batches.bootstrap import Bootstrap
    from binomlit.inference.uncertainty import Sandwich, Uncertainty
    from binomlit.output.formats import Summary
    from binomlit.output.paper_table import PaperTable


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted binomial regression. It is immutable, and computes what is costly on first use.

    Where `method` or `test` is None, the fit picks what suits it, and it refuses what does not.
    The default comes first below. A table of limits names its method in `attrs["method"]`.

    ==============================  =========================  ===========================
    fit                             intervals                  tests
    ==============================  =========================  ===========================
    maximum likelihood              "profile", "wald"          "lrt", "rao", "wald"
    Firth (penalised)               "profile", "wald"          "lrt", "wald"
    quasi-binomial, Williams (t)    "profile", "wald"          "f", "lrt", "rao", "wald"
    beta-binomial (t)               "profile", "wald"          "f", "lrt", "wald"
    robust, sampling weights (t)    "wald"                     "wald"
    mean bias, median bias          "wald"                     "wald"
    ==============================  =========================  ===========================
    """

    _estimate: Estimate
    _records: Records
    _design_info: DesignInfo
    _sandwich: "Sandwich | None" = None

    def __repr__(self) -> str:
        return repr(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()

    def _brief(self) -> "Summary":
        from binomlit.inference.uncertainty import Uncertainty
        from binomlit.output.summary import brief

        # Not `_uncertainty`: a fit can still be shown after its rows have changed.
        uncertainty = Uncertainty(self._estimate, self._sandwich)
        return brief(self.coef.to_frame().assign(se=self.se), uncertainty, self._design_info)

    @property
    def _checked(self) -> Estimate:
        """The estimate, for work that reads the rows again."""
        self._records.require_unchanged()
        return self._estimate

    @property
    def _uncertainty(self) -> "Uncertainty":
        from binomlit.inference.uncertainty import Uncertainty

        return Uncertainty(self._checked, self._sandwich)

    def _needing(self, need: str, call: str) -> "Uncertainty":
        """`_uncertainty`, for a call that needs "risks" or the rows' "independence"."""
        if self._estimate.groupings and (reason := self._estimate.objection(need)):
            raise ValueError(f"{call} does not suit this fit: {reason}.")
        return self._uncertainty

    def _averaging(self, call: str) -> "Uncertainty":
        """`_uncertainty`, for a call that averages p over rows and over any random effects."""
        from binomlit.inference.group_risks import with_variances

        return with_variances(self._needing("risks", call))

    @property
    def _cov_factor(self) -> Floats:
        return (
            np.where(self._sandwich.is_lost[:, None], np.nan, self._sandwich.cov_factor)
            if self._sandwich
            else self._estimate.cov_factor
        )

    def _by_coefficient(self, values: Floats, name: str) -> "pd.Series":
        import pandas as pd

        return pd.Series(values, index=self._design_info.index(), name=name, copy=False)

    @property
    def link(self) -> Link:
        """The link."""
        return self._estimate.link

    @property
    def method(self) -> str:
        """One of "ml", "firth", "mean_bias" and "median_bias"."""
        return self._estimate.method

    @property
    def overdispersion(self) -> str | None:
        """None, "quasi", "williams" or "betabinomial"."""
        return self._estimate.overdispersion

    @property
    def iterations(self) -> int:
        """How many steps the search for the estimate took."""
        return self._estimate.iterations

    @property
    def coef(self) -> "pd.Series":
        """The coefficients: nan if aliased, and ±inf or nan under separation."""
        return self._by_coefficient(self._estimate.coef, "coef")

    @property
    def se(self) -> "pd.Series":
        """Standard errors, from the expected information (beta-binomial: the observed).

        They are nan where `coef` is not finite, or is fixed by rows on the boundary p = 1.
        """
        return self._by_coefficient(self._estimate.standard_errors(self._cov_factor), "se")

    @property
    def cov(self) -> "pd.DataFrame":
        """The covariance matrix of the coefficients."""
        import pandas as pd

        factor, names = self._cov_factor, self._design_info.index()
        known = ~np.isnan(self._estimate.standard_errors(self._estimate.cov_factor))
        return pd.DataFrame(
            np.where(known & known[:, None], factor @ factor.T, np.nan), names, names
        )

    @property
    def aliased(self) -> list[str]:
        """The columns that were dropped as combinations of earlier ones."""
        return [self._design_info.names[j] for j in self._estimate.basis.aliased]

    @property
    def separation(self) -> "Separation | None":
        """None, or how the data are separated: `kind`, `direction` and `rows` (chapter 7)."""
        record = self._estimate.separation
        return record and record._replace(
            direction=self._by_coefficient(np.array(record.direction, float), "direction"),
            rows=np.array(self._design_info.data_labels.in_input(record.rows), np.intp),
        )

    @property
    def boundary(self) -> "Boundary | None":
        """None, or the `rows` that a maximum under the log link holds at p = 1."""
        rows = np.array(self._design_info.data_labels.in_input(self._estimate.active_set), np.intp)
        return Boundary(rows) if len(rows) else None

    @property
    def rivals(self) -> "pd.DataFrame":
        """The coefficients of any lower local maxima, by how much lower their log-likelihood is."""
        import pandas as pd

        rivals, names = self._estimate.rivals, self._design_info.index()
        differences = pd.Index([rival.drop for rival in rivals], name="loglik_drop")
        table = pd.DataFrame([rival.beta for rival in rivals], differences, names, float)
        table[self.aliased] = np.nan
        return table

    @property
    def fitted(self) -> Any:
        """The probability for each input row, given its group; nan where the row was dropped."""
        estimate = self._needing("risks", "fitted").estimate
        values = estimate.rows.column(lambda block: np.exp(estimate.terms(block).log_p))
        return self._design_info.data_labels.per_input_row(values, "fitted")

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, with its binomial coefficients and without any penalty.

        It is nan for quasi-binomial and Williams' fits and with sampling weights, which have none.
        With strata it is conditional on their totals, and with random effects it is marginal.
        """
        return self._checked.loglik

    @property
    def penalized_loglik(self) -> float | None:
        """What `method="firth"` maximises: `loglik` plus half of log det 𝓘. Otherwise None."""
        return self._checked.penalised_loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice the number of parameters, less twice `loglik`.

        Lower is better, among fits to the same rows.

        Implements: aic (chapter 9).
        """
        return 2 * self._estimate.parameter_count - 2 * self.loglik

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a model with one probability for each row."""
        return self._checked.deviance

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with the intercept, if there is one, and the offset alone.

        It is nan for a model with strata or random effects.
        """
        from binomlit.inference.nested import null_deviance

        return null_deviance(self._checked, self._design_info)

    @property
    def rows_used(self) -> int:
        """How many rows count: those with trials and weight, and no missing value.

        A row counts as many times as its frequency weight.
        """
        return self._estimate.observation_count

    @property
    def rows_dropped(self) -> int:
        """How many rows `missing="drop"` removed."""
        return self._design_info.data_labels.missing_count

    @property
    def df_resid(self) -> int:
        """The rows that count, less the parameters."""
        return self._estimate.df_resid

    @property
    def dispersion(self) -> float:
        """The factor on the binomial variance: one, unless the fit is quasi-binomial."""
        return self._estimate.dispersion

    @property
    def rho(self) -> float | None:
        """The correlation between two trials of one group, if it was estimated."""
        return self._estimate.rho

    @property
    def rho_se(self) -> float | None:
        """The standard error of a beta-binomial `rho`."""
        return self._estimate.rho_se

    @property
    def _mixed(self) -> Any:
        if not self._estimate.groupings or self._design_info.is_stratified:
            raise AttributeError("This fit has no random effects. Add a term such as (1 | group).")
        return self._checked

    @property
    def random_sd(self) -> "pd.Series":
        """The standard deviation of each random term between groups, on the scale of η.

        They are in the formula's order. An intercept's goes by its factor's name, and a slope's by
        "x | g". Zero is an answer like any other (chapter 17).

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("cases ~ period + (1 | herd)", bl.datasets.load("cbpp"), "size")
        >>> fit.random_sd.round(3).to_dict()
        {'herd': 0.648}
        """
        import pandas as pd

        from binomlit.inference.random_effects import labels

        return pd.Series(self._mixed.random_sd, labels(self._mixed), name="random_sd")

    @property
    def random_correlation(self) -> "float | pd.Series | None":
        """That of a group's intercept with its slope: a Series for several pairs, None for none."""
        from binomlit.inference.random_effects import correlations

        return correlations(self._mixed)

    def random_confint(self, level: float = 0.95) -> "pd.DataFrame":
        """Each `sd` with its profile limits, `lower` and `upper` (chapter 17)."""
        from binomlit.inference.random_effects import sd_table

        return sd_table(self._mixed, self._uncertainty.quantile(level))

    def group_effects(self) -> "pd.DataFrame":
        """The most probable effect of each group, given its data (chapter 17).

        The columns are `factor`, `level`, `term`, `estimate` and `se`. The error is from the
        curvature at that mode, and takes the coefficients and the sds as known.
        """
        from binomlit.inference.random_effects import group_effects

        return group_effects(self._mixed)

    def plot_group_effects(self, level: float = 0.95, *, ax: Any = None) -> "Figure":
        """Draw `group_effects` in order of size, with limits. `ax` has an Axes for each term."""
        from binomlit.output.group_plot import plot_group_effects

        return plot_group_effects(self.group_effects(), self._uncertainty.quantile(level), ax)

    def summary(self, level: float = 0.95, method: str | None = None) -> "Summary":
        """The coefficients with limits and p-values, and notes on anything unusual.

        It prints as text and shows as a table in a notebook. Its `to_markdown()` and `to_latex()`
        are ready to paste, and its `table` holds the numbers. `method` is as for `confint`, whose
        limits these are, whatever the size of the fit. A long wait shows its progress.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ smoke", bl.datasets.load("birthwt"))
        >>> print(fit.summary().to_markdown(digits=2).splitlines()[7])
        | smoke     | 0.70 | 0.32 | 0.079 |   1.3 |   0.0274 |
        """
        from binomlit.inference.intervals import coefficient_table
        from binomlit.output.summary import summarise

        uncertainty = self._uncertainty
        table = coefficient_table(uncertainty, self._design_info.index(), level, method)
        null_deviance = np.nan
        with suppress(FitError):  # under a floor or a ceiling, the null model may have no maximum
            null_deviance = self.null_deviance
        # With grouped rows the deviance has no distribution to be read against.
        deviance = np.nan if self._estimate.groupings else self.deviance
        measures = deviance, null_deviance, self.loglik, self.aic
        return summarise(table, level, measures, uncertainty, self._design_info)

    def confint(self, level: float = 0.95, method: str | None = None) -> "pd.DataFrame":
        """`lower` and `upper` limits for each coefficient, by "profile" or "wald" (chapter 9).

        Profile limits are one-sided for an infinite estimate, and nan for an aliased column.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ smoke", bl.datasets.load("birthwt")).confint().round(3)
                   lower  upper
        Intercept -1.524 -0.679
        smoke      0.079  1.335
        """
        from binomlit.inference.intervals import contrast_table

        names = self._design_info.index()
        table = contrast_table(self._uncertainty, np.eye(len(names)), None, names, level, method)
        return table.iloc[:, 2:4]  # lower and upper; choosing them by name takes five times as long

    def odds_ratios(self, level: float = 0.95, method: str | None = None) -> "pd.DataFrame":
        """exp(coef) with its limits, under the logit link, for all but the intercept.

        In a model without an intercept, the coefficients that stand in for it give odds.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ smoke", bl.datasets.load("birthwt")).odds_ratios().round(2)
               odds_ratio  lower  upper
        smoke        2.02   1.08    3.8
        """
        from binomlit.inference.intervals import ratios

        return ratios(self._uncertainty, self._design_info, "odds_ratio", level, method)

    def risk_ratios(self, level: float = 0.95, method: str | None = None) -> "pd.DataFrame":
        """The same as `odds_ratios`, under the log link, where exp(coef) is a ratio of p."""
        from binomlit.inference.intervals import ratios

        return ratios(self._uncertainty, self._design_info, "risk_ratio", level, method)

    def contrast(
        self, weights: Any, value: Any = 0.0, *, level: float = 0.95, method: str | None = None
    ) -> "pd.DataFrame":
        """Linear combinations of the coefficients, each with an interval and a test.

        Parameters
        ----------
        weights
            One combination: a coefficient's name, a dict of weights by name, or one weight for
            each coefficient. Several: a list of those, a dict of them by label, or a DataFrame.
        value : float or array_like
            What each is tested against.

        Returns
        -------
        DataFrame
            `estimate`, `se`, `lower`, `upper`, `statistic` and `p_value`. The statistic is the
            signed root of the likelihood ratio under "profile", and z (or t) under "wald".
            A robust fit adds each combination's `df`.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ race", bl.datasets.load("birthwt"))
        >>> gap = fit.contrast({"race[T.other]": 1, "race[T.white]": -1})
        >>> gap[["estimate", "p_value"]].round(3)
                                       estimate  p_value
        race[T.other] - race[T.white]     0.636    0.067
        """
        from binomlit.inference.contrasts import read_hypothesis
        from binomlit.inference.intervals import contrast_table

        hypothesis = read_hypothesis(weights, value, self._design_info.names)
        return contrast_table(self._uncertainty, *hypothesis, level, method)

    def exact(self, term: str, level: float = 0.95) -> "pd.DataFrame":
        """Exact conditional limits and a test for one coefficient, in log odds (chapter 16).

        They condition on the totals of any strata and on the other coefficients' sufficient
        statistics, and so need the logit link and predictors with at most two decimals. They exist
        under separation too. An enumeration of more than 10⁸ partial sums is refused.

        Returns
        -------
        DataFrame
            One row: the conditional `estimate`, central `lower` and `upper` limits, and twice the
            smaller tail as `p_value`.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("cured ~ drug + strata(centre)", bl.datasets.load("cream"), "total")
        >>> fit.exact("drug").round(3)
              estimate  lower  upper  p_value
        drug     0.756  0.129  1.406    0.016
        """
        from binomlit.inference.exact import exact

        if self._sandwich is not None:
            raise ValueError("Exact inference rests on the likelihood, so it has no robust form.")
        return exact(self._checked, self._design_info.names, term, level)

    def joint_test(
        self, weights: Any, value: Any = 0.0, *, test: str | None = None
    ) -> "pd.DataFrame":
        """One test that several combinations, given as for `contrast`, all have their values."""
        from binomlit.inference.contrasts import read_hypothesis
        from binomlit.inference.significance import joint_test

        hypothesis = read_hypothesis(weights, value, self._design_info.names)
        return joint_test(self._uncertainty, *hypothesis, test)

    def drop1(self, test: str | None = None) -> "pd.DataFrame":
        """`df`, `statistic` and `p_value` for leaving out each term not inside an interaction.

        `test` is "lrt", "rao", "f" or "wald". Where the dispersion or `rho` is estimated, the last
        two give an F statistic, and "f" agrees with `summary`: it divides by Pearson's dispersion,
        where R divides by the deviance's. A robust fit gives an F statistic too, and its
        `df_denominator`. A term that aliased columns can replace has 0 degrees of freedom.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ race + smoke", bl.datasets.load("birthwt")).drop1().round(3)
               df  statistic  p_value
        term...
        race    2      9.830    0.007
        smoke   1      9.687    0.002
        """
        from binomlit.inference.significance import drop1

        return drop1(self._uncertainty, self._design_info.terms(self._estimate.rows), test)

    def anova(self) -> "pd.DataFrame":
        """`drop1`'s default test for every term, given all the terms that do not contain it.

        These are type II tests (chapter 15), so a main effect is tested without its interactions,
        and the order of the terms and the coding of factors do not matter.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ race * smoke", bl.datasets.load("birthwt")).anova().round(3)
                    df  statistic  p_value
        term...
        race         2      9.830    0.007
        smoke        1      9.687    0.002
        race:smoke   2      3.157    0.206
        """
        from binomlit.inference.significance import anova

        terms = self._design_info.terms(self._estimate.rows)
        return anova(self._uncertainty, terms, terms, None)

    def compare(self, other: "Fit", test: str | None = None) -> "pd.DataFrame":
        """Test the smaller of two nested fits against the larger, given in either order.

        They must share their rows, link and method. The penalty, dispersion or robust errors
        are those of the larger. `test` and the result are as for `drop1`.
        Fits that differ in their random effects get the likelihood-ratio test for an sd on its
        boundary (chapter 17), if both have the true integral or both Laplace's approximation.
        """
        from binomlit.inference.nested import compare

        if not isinstance(other, Fit):
            raise TypeError(f"compare needs another Fit; got {type(other).__name__}.")
        return compare(self._uncertainty, other._uncertainty, test)

    def robust(self, cluster: Any = None, *, small_sample: bool = True) -> "Fit":
        """The same fit with sandwich errors, which do not rely on the binomial variance.

        The residuals are corrected for leverage (Bell and McCaffrey's CR2, or HC2 without
        clusters). Each limit and p-value takes t on Satterthwaite's degrees of freedom for its
        own combination of the coefficients, and joint tests are approximate Hotelling tests
        (chapter 9). The degrees of freedom are capped where events are rare or a few correlated
        clusters dominate, and for very large fits and long tables of predictions a lower bound
        stands in for them. An error is nan where it rests on a row or cluster that is fitted
        exactly, as a cluster's own coefficient does.

        Parameters
        ----------
        cluster : str or array_like, optional
            A column's name, or a label for each input row. Rows of one cluster may depend on
            each other. By default each row stands alone, as does each repeat of a row under
            frequency weights, so grouping trials into rows changes the result.
        small_sample : bool
            False gives normal limits from HC0, or with G clusters from that times G/(G − 1),
            as R's `sandwich` and `vcovCL` do. They are too narrow unless rows or clusters abound.

        Raises
        ------
        DataError
            If there are no clusters, the weights are whole numbers, and the model was given no
            `weight_kind`. `small_sample=False` reads them as R does, as sampling weights.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("dead ~ sex + ldose", bl.datasets.load("budworm"), trials="total")
        >>> fit.robust().contrast("ldose")[["estimate", "se", "df"]].round(2)
               estimate   se    df
        ldose      1.06  0.1  7.41
        """
        from binomlit.inference.sandwich import sandwich

        errors = sandwich(
            self._needing("independence", "robust"), self._design_info, cluster, small_sample
        )
        return replace(self, _sandwich=errors)

    def marginal_effects(self, level: float = 0.95, method: str | None = None) -> "pd.DataFrame":
        """The average effect of each predictor on p: `estimate`, `se`, `lower` and `upper`.

        For a number it is the derivative, through any transforms and interactions. For a factor
        or a 0/1 column it is the change when every row moves from the first level to another.
        A term that has no derivative in its column counts as a predictor of its own, under its
        own label: ``I(age >= 65)`` and ``pd.cut(age, ...)`` get the change across each step.
        The average is over trials, the offset is held fixed, and errors are by the delta method.
        The limits are found as for `pairwise`, but by default they are Wald's for more than 50
        effects, and where the data are so ample that the two cover alike. `attrs` says which.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ smoke", bl.datasets.load("birthwt")).marginal_effects().round(2)
               estimate    se  lower  upper
        smoke      0.15  0.07   0.02   0.29
        """
        from binomlit.inference.effects import marginal_effects

        return marginal_effects(
            self._averaging("marginal_effects"), self._design_info, level, method
        )

    def means(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        at: Any = None,
        average: str = "observed",
        level: float = 0.95,
        method: str | None = None,
    ) -> "pd.DataFrame":
        """The risk at each level of a predictor, adjusted for the others (chapter 15).

        Parameters
        ----------
        variable : str
            A factor or a 0/1 column of the model, or with `at` any of its columns.
        by : str or list of str, optional
            Columns that form subgroups. For observed means they need not be in the model.
        at : list, optional
            The values of a number, or some of the levels of a factor.
        average : {"observed", "balanced"}
            "observed" sets the variable to the level in every row of the subgroup, and averages p
            over the trials. "balanced" averages η over all combinations of the other factors'
            levels, with numbers and the offset at their means, and turns that into p.
        method : {None, "profile", "wald"}
            Profile limits are the least and greatest risk that the likelihood ratio allows, and
            exist for a level with no events. Wald's are for the risk's log-odds.

        Returns
        -------
        DataFrame
            `estimate`, `se`, `lower` and `upper`, by subgroup and level. The rows' covariates are
            taken as fixed. A mean that the data do not determine is nan, with a warning. A table
            has at most 1,000 rows. With random effects, p is averaged over the groups too.

        Examples
        --------
        >>> import binomlit as bl
        >>> bl.glm("low ~ smoke + race", bl.datasets.load("birthwt")).means("smoke").round(2)
               estimate    se  lower  upper
        smoke...
        0          0.23  0.04   0.16   0.31
        1          0.46  0.06   0.34   0.57
        """
        from binomlit.inference.means import Setting, means

        setting = Setting(self._averaging("means"), self._design_info, variable, by, average, at)
        return means(setting, level, method)

    def pairwise(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        scale: str = "difference",
        at: Any = None,
        average: str = "observed",
        reference: Any = None,
        adjust: str | None = "holm",
        level: float = 0.95,
        method: str | None = None,
    ) -> "pd.DataFrame":
        """Compare the `means`: each later level with each earlier one (chapter 15).

        Parameters
        ----------
        scale : {"difference", "ratio", "odds_ratio"}
            The risk difference, the risk ratio, or the odds ratio of the two adjusted risks.
        reference : optional
            The one level with which to compare the others.
        adjust : {"holm", "tukey", None}
            For the number of comparisons within each subgroup. Holm's method changes only the
            p-values. Tukey's widens the limits too, and by default builds on Wald's.

        Returns
        -------
        DataFrame
            `estimate`, `se` (of the logarithm, for a ratio), `lower`, `upper` and `p_value`, by
            subgroup, level, and the level that it is `versus`. With profile limits the tests are
            likelihood-ratio tests. Wald limits of a difference are cut off at −1 and 1.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ smoke + race", bl.datasets.load("birthwt"))
        >>> fit.pairwise("smoke", scale="ratio")[["estimate", "lower", "upper"]].round(2)
                      estimate  lower  upper
        smoke versus...
        1     0            2.0    1.3   3.06
        """
        from binomlit.inference.means import Setting, pairwise

        setting = Setting(self._averaging("pairwise"), self._design_info, variable, by, average, at)
        return pairwise(setting, scale, reference, adjust, level, method)

    def table(self, level: float = 0.95, method: str | None = None) -> "PaperTable":
        """The table for a paper: counts, ratios with their limits, and tests (chapter 15).

        The ratios are of odds, risks or hazards under the logit, log and cloglog links; other
        links show coefficients. A factor has a row for its reference level, and a spline has one
        test in place of its basis. The result has `to_markdown()`, `to_latex()` and `to_word()`.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ smoke + bs(age, df=3)", bl.datasets.load("birthwt"))
        >>> fit.table().table.label.tolist()
        ['smoke', '0', '1', 'bs(age, df=3)']
        """
        from binomlit.output.paper_table import paper_table

        return paper_table(self._uncertainty, self._design_info, level, method)

    def plot_forest(
        self, level: float = 0.95, method: str | None = None, *, ax: Any = None
    ) -> "Figure":
        """Draw `table`: a point and a line for each ratio and its limits."""
        from binomlit.output.forest_plot import plot_forest

        return plot_forest(self.table(level, method), ax)

    def predict(
        self,
        new: Any = None,
        *,
        level: float = 0.95,
        method: str | None = None,
        trials: Any = None,
        offset: Any = None,
    ) -> "pd.DataFrame":
        """The probability at new rows, with intervals for it and for a future count.

        Parameters
        ----------
        new : data frame, dict of columns or array, optional
            In the form that the model was given. By default, the fitted rows.
        method : {None, "wald", "profile"}
            How the limits of η are found. None means Wald limits, but profile limits at rows
            that separation sends to 0 or 1, and for a maximum on the boundary.
        trials, offset : float or array_like, optional
            For the new rows, if `new` does not have those columns.

        Returns
        -------
        DataFrame
            `probability`, its `se`, `lower` and `upper`; `eta` and `eta_se`. Where trials are
            known: `trials`, the expected `count`, and `count_lower` and `count_upper`, which
            allow for chance, for doubt about p and for the fit's overdispersion. A row that the
            data do not determine, or that the log link takes past p = 1, is nan.
            With random effects, p is given the row's group if the fit knows that. If the label is
            new, blank or left out, p is averaged over groups, whose spread in η is `group_sd`.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ smoke", bl.datasets.load("birthwt"))
        >>> guess = fit.predict({"smoke": [1]}, trials=100)
        >>> guess[["probability", "lower", "upper", "count_lower", "count_upper"]].round(2)
           probability  lower  upper  count_lower  count_upper
        0         0.41    0.3   0.52         26.0         56.0
        """
        from binomlit.inference import group_risks, prediction

        predict = (group_risks if self._estimate.groupings else prediction).predict
        return predict(
            self._needing("risks", "predict"), self._design_info, new, level, method, trials, offset
        )

    def bootstrap(
        self, replicates: int = 2000, *, seed: int = 0, progress: bool = True
    ) -> "Bootstrap":
        """The parametric bootstrap: refits to counts drawn from this fit (chapter 13).

        The result has `coef`, `se`, `confint()` and `table()`. Separated replicates stay in,
        as ±inf.
        """
        from binomlit.batches.bootstrap import bootstrap

        return bootstrap(
            self._needing("independence", "bootstrap"),
            self._design_info,
            replicates,
            seed,
            progress,
        )

    def residuals(
        self, kind: str = "deviance", *, standardized: bool = False, seed: Any = 0
    ) -> Any:
        """How far each input row lies from the fit; nan where it was dropped (chapter 10).

        Parameters
        ----------
        kind : {"deviance", "pearson", "quantile", "response", "working"}
            The squares of the first two sum to the deviance and to Pearson's X². They include
            the weights and `rho` but not `dispersion`, and are zero for a row with no trials or
            no weight. Randomised quantile residuals are standard normal under the model, for
            groups of any size; they allow for overdispersion, and are nan for such a row. The
            last two are y/m − p, and that divided by dp/dη. Under frequency weights a residual
            is that of one repeat of its row, and so are `leverage` and `cooks_distance`.
        standardized : bool
            Divide deviance or Pearson residuals by √(dispersion × (1 − leverage)).
        seed : int, Generator or None
            For the quantile residuals' random draws. None gives fresh ones.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("damaged ~ temp", bl.datasets.load("orings"), trials="total")
        >>> fit.residuals("pearson").round(2).tolist()[:3]
        [1.39, -0.9, -0.68]
        """
        from binomlit.diagnostics.influence import standardise
        from binomlit.diagnostics.residuals import residuals

        if standardized and kind not in ("deviance", "pearson"):
            raise ValueError(f"Only deviance and pearson residuals are standardized; got {kind!r}.")
        values = self._design_info.data_labels.per_input_row(
            residuals(self._needing("risks", "residuals").estimate, kind, seed), kind
        )
        return (
            standardise(values, np.asarray(self.leverage), self.dispersion)
            if standardized
            else values
        )

    @cached_property
    def _leverages(self) -> Floats:
        from binomlit.diagnostics.influence import leverages

        return leverages(self._needing("independence", "leverage").estimate)

    @property
    def leverage(self) -> Any:
        """The diagonal of the hat matrix, from 0 to 1, for each input row (chapter 10).

        It sums to the number of coefficients that were estimated. Rows that separation fits
        perfectly have none, and the sum is then the number that the other rows determine.
        """
        return self._design_info.data_labels.per_input_row(self._leverages.copy(), "leverage")

    @property
    def cooks_distance(self) -> Any:
        """About how far the coefficients would move without each input row (chapter 10).

        It is nan where the leverage is one: without that row, they would not be determined.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("damaged ~ temp", bl.datasets.load("orings"), trials="total")
        >>> int(fit.cooks_distance.idxmax())
        0
        """
        from binomlit.diagnostics.influence import cooks_distances

        estimate = self._needing("independence", "cooks_distance").estimate
        values = cooks_distances(estimate, self.residuals("pearson"), np.asarray(self.leverage))
        return values if isinstance(values, np.ndarray) else values.rename("cooks_distance")

    def goodness_of_fit(self) -> "pd.DataFrame":
        """Tests of the whole model: `statistic`, `df`, `p_value` and `note` (chapter 10).

        A p-value that could not be trusted is nan, and the note says why. The tests are:

        - "deviance" and "pearson", on the rows as given. They need large groups.
        - "pooled deviance" and "pooled pearson", if some rows have equal covariates.
        - "link", the score test for adding η². It suits groups of any size, and 0/1 rows.
        - "calibration", the score test for a level in each of up to ten ranges of η. So does it.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("low ~ race + smoke", bl.datasets.load("birthwt"))
        >>> fit.goodness_of_fit().p_value[["deviance", "pooled pearson"]].round(2).tolist()
        [nan, 0.21]
        """
        from binomlit.diagnostics.goodness import goodness_of_fit

        return goodness_of_fit(self._needing("independence", "goodness_of_fit"))

    def plot(
        self,
        x: str | None = None,
        by: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        ax: Any = None,
    ) -> "Figure":
        """The fitted curve and its pointwise band, over the observed proportions (chapter 10).

        A point's area shows its trials, and 0/1 rows are pooled into bins. By default the axis
        is the model's one numerical predictor, or else its largest factor, with a curve for each
        of up to six combinations of the others. Any other model is drawn against η.

        Parameters
        ----------
        x : str, optional
            The predictor for the axis. Others that `by` does not name are held at their mean or
            commonest level, and each point's odds are adjusted to match.
        by : str or list of str, optional
            Predictors whose values each get a curve.
        ax : Axes, optional
            Where to draw. By default, a new pyplot figure.

        Examples
        --------
        >>> import binomlit as bl
        >>> fit = bl.glm("dead ~ sex + ldose", bl.datasets.load("budworm"), trials="total")
        >>> fit.plot().axes[0].get_xlabel()
        'ldose'
        """
        from binomlit.output.curve_plot import plot_curve

        return plot_curve(
            self._needing("independence", "plot"), self._design_info, x, by, level, ax
        )

    def plot_diagnostics(self, *, seed: Any = 0, ax: Any = None) -> "Figure":
        """Four panels that show what the model misses, and which rows move it (chapter 10).

        They are quantile residuals against the fitted probability and against normal quantiles,
        standardised Pearson residuals against leverage, and Cook's distances, with the largest
        labelled. `seed` is as for `residuals`, and `ax` may be four Axes to draw on.
        """
        from binomlit.output.diagnostic_plots import plot_diagnostics

        return plot_diagnostics(
            self._needing("independence", "plot_diagnostics").estimate,
            self._design_info.data_labels,
            self._leverages,
            seed,
            ax,
        )


class Boundary(NamedTuple):
    """A maximum at the edge of the log link's range. `rows` are the input positions with p = 1."""

    rows: Indices
