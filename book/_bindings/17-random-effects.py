import numpy as np
import sympy as sp
from scipy import special, stats

from tools.binding import Case, Rows, binds

U = sp.Symbol("u", real=True)


def mean_over(weights, grid):
    """The mean of an expression in u, or of a matrix of them."""

    def mean(expression):
        at = sp.lambdify(U, expression)
        values = np.array([at(u) for u in grid], float)
        return np.tensordot(weights / weights.sum(), values, 1)

    return mean


def first_herd(book):
    """One herd's rows, with its probabilities and its likelihood as functions of u."""
    X, y, m = book.groups[0]
    gamma = book.gamma
    eta = X @ gamma[:-1]
    p = [1 / (1 + sp.exp(-each - gamma[-1] * U)) for each in eta]
    on_grid = special.expit(eta + gamma[-1] * book.grid[:, None])
    L_u = sp.prod(
        sp.binomial(int(n), int(k)) * q ** int(k) * (1 - q) ** int(n - k)
        for k, n, q in zip(y, m, p)
    )
    posterior = book.prior * stats.binom.pmf(y, m, on_grid).prod(axis=1)
    return X, y, m, eta, p, L_u, posterior


def logistic():
    return sp.Lambda(U, 1 / (1 + sp.exp(-U)))


@binds("the-herds")
def the_herds(book):
    return Case(values=book.survey)


@binds("random-intercept-model")
def random_intercept(book):
    page = book.after("shrinkage")
    X, sigma = page.groups[0][0], page.spread.item()
    b = page.effects.estimate.iloc[0]
    rows = {r"\eta": Rows(X @ page.fit.coef), "p": Rows(page.fit.fitted[: len(X)])}
    return Case(rows, {"F": logistic(), r"\sigma": sigma, "u": b / sigma, "b": b})


@binds("marginal-likelihood")
def marginal_likelihood(book):
    X, y, m, _, p, L_u, posterior = first_herd(book)
    return Case(
        {
            "y": Rows(y),
            "m": Rows(m),
            "p": Rows(p),
            "L_u": L_u,
            "L": posterior.sum(),
        },
        {"E": mean_over(book.prior, book.grid)},
        {r"\ell": book.one_group(book.gamma, X, y, m)[0]},
    )


@binds("example-uniform-counts")
def uniform_counts(book):
    fitted = {r"\eta": round(book.even.coef.item(), 4), r"\sigma": book.found[1]}
    risk = {"p": book.after("exercise-laplace-by-hand").Phi}
    exact = {"m": book.trials, "L": book.masses[2].doit()}
    return Case(U, fitted, risk, exact, tolerance=1e-4)


def known_effect(book):
    """The herd's score and Hessian given u, by differentiating its likelihood."""
    X, y, m, _, p, _, posterior = first_herd(book)
    gamma = sp.Matrix(sp.symbols(f"gamma:{len(book.gamma)}"))
    extended = [sp.Matrix([*row, U]) for row in X]
    loglik = sum(
        int(k) * x.dot(gamma) - int(n) * sp.log(1 + sp.exp(x.dot(gamma)))
        for k, n, x in zip(y, m, extended)
    )
    score, at = loglik.diff(gamma), dict(zip(gamma, book.gamma))
    symbols = {
        "U_u": score.xreplace(at),
        "H_u": score.jacobian(gamma).xreplace(at),
        r"\tilde x": Rows(extended),
        r"\ell'": Rows(k - n * q for k, n, q in zip(y, m, p)),
        r"\ell''": Rows(-n * q * (1 - q) for n, q in zip(m, p)),
    }
    return symbols, mean_over(posterior, book.grid)


@binds("eq-known-effect")
def if_known(book):
    return Case(known_effect(book.after("marginal-likelihood"))[0])


@binds("fisher-louis")
def fisher_louis(book):
    page = book.after("marginal-likelihood")
    symbols, mean = known_effect(page)

    def loglik(gamma):
        return page.one_group(gamma, *page.groups[0])[0]

    def variance(vector):
        return mean(vector * vector.T) - mean(vector) @ mean(vector).T

    score, hessian = page.two_derivatives(loglik, page.gamma)
    moments = {"E_y": mean, r"\operatorname{Var}_y": variance}
    return Case(symbols, moments, {"U": score, "H": hessian}, tolerance=1e-5)


@binds("one-mode")
def one_mode(book):
    rows = {r"\ell'": book.slope, r"\ell''": book.bend}
    derivatives = {"Q'": book.Q.diff(book.u), "Q''": book.Q.diff(book.u, 2)}
    return Case(book.u, book.sigma, rows, derivatives)


@binds("laplace-approximation")
def laplace(book):
    peak = {r"Q(\hat u)": book.top, r"Q''(\hat u)": book.parabola.diff(book.u, 2)}
    return Case(book.s, peak, {r"\tilde L_1": book.area})


def three_nodes(book):
    return {"t": Rows(book.nodes), r"\omega": Rows(book.weights.values()), "N": 3}


@binds("gauss-hermite")
def gauss_hermite(book):
    """The rule is exact for the powers below the first that it gets wrong."""
    rule = zip(book.weights.values(), book.nodes)
    assert sum(w * at**6 for w, at in rule) != sp.factorial2(5)
    polynomial = sp.Lambda(U, (U + 2) ** (len(book.moments) - 1))
    return Case(three_nodes(book), {"P": polynomial}, values=[len(book.moments)])


@binds("adaptive-quadrature")
def adaptive(book):
    peak = {r"\hat u": sp.Rational(1, 2), "s": sp.Rational(2, 3)}
    integrand = {
        "Q": sp.Lambda(book.u, sp.log(book.skewed)),
        r"\tilde L_N": book.whole,
    }
    return Case(three_nodes(book), peak, integrand, values=[len(book.moments)])


@binds("example-toenail")
def toenail(book):
    patients = [book.toenail.patient.nunique(), book.never]
    rough = [book.fits.iloc[0, 0], book.fits.iloc[4, 0], book.moved]
    values = [*patients, book.best[0], *rough]
    return Case({r"\hat\sigma": book.best[-1]}, values=values)


@binds("shrinkage")
def shrinkage(book):
    first = book.herds[book.herds.herd == 1]
    residuals = first.cases - first["size"] * book.fit.fitted[: len(first)]
    herd = {r"\hat b": book.effects.estimate.iloc[0], r"\sigma": book.spread.item()}
    yield Case(herd, {r"\ell'": Rows(residuals)}, tolerance=1e-6)
    parabola = {
        r"\hat b": book.shrunk,
        "b^*": book.own,
        r"\mathcal J": book.information,
    }
    yield Case(book.sigma, parabola)


@binds("slope-at-zero-variance")
def slope_at_zero(book):
    rows = {r"\ell'": book.first, r"\ell''": book.second, "S": book.at_zero}
    yield Case(book.sigma, rows, values=[book.sigma**2])
    yield Case({r"\sigma": 0})


@binds("boundary-test")
def boundary_test(book):
    statistic, p_value = book.library
    critical = [stats.chi2.isf(2 * 0.05, 1), stats.chi2.isf(0.05, 1)]
    size = stats.norm.sf(np.sqrt(critical[0]))
    return Case(
        {"T_L": statistic}, values=[p_value, size, *critical], tolerance=1e-6
    )


def toenail_average(book):
    eta, sigma = book.etas[1], book.best[-1]
    return {
        "E": mean_over(book.prior, book.grid),
        "F": logistic(),
        "u": U,
        r"\eta": eta,
        r"\sigma": sigma,
        "p": logistic()(eta + sigma * U),
        r"\bar p": book.population.iloc[12],
    }


@binds("averaged-risk")
def averaged_risk(book):
    return Case(toenail_average(book), tolerance=1e-5)


@binds("probit-attenuation")
def probit_attenuation(book):
    page = book.after("averaged-risk")
    eta, sigma = page.probit.coef.iloc[0], page.probit.random_sd.item()
    risk = page.of_means.iloc[0]
    symbols = {r"\eta": eta, r"\sigma": sigma, r"\bar p": risk}
    return Case(symbols, values=[eta / special.ndtri(risk)], tolerance=1e-6)


@binds("logit-attenuation")
def logit_attenuation(book):
    page = book.after("averaged-risk")
    rho = {r"\rho": page.correlations[1]}
    return Case(toenail_average(page), rho, values=[page.rates[1]], tolerance=1e-5)


@binds("random-slopes")
def random_slopes(book):
    """The first group of the made-up data."""
    fit, rows = book.sloped, book.made[book.made.g == 0]
    v = np.column_stack([np.ones(len(rows)), rows.x])
    b = fit.group_effects().estimate.to_numpy()[::8]
    sds = fit.random_sd.to_numpy()
    correlations = np.where(np.eye(2), 1, fit.random_correlation)
    return Case(
        {"F": book.cloglog, "v": Rows(v), r"\eta": Rows(v @ fit.coef + rows.o)},
        {"p": Rows(fit.fitted[: len(rows)]), r"\Lambda": book.made_Lambda},
        {"b": b, "u": np.linalg.solve(book.made_Lambda, b)},
        {r"\Sigma": np.outer(sds, sds) * correlations},
    )


@binds("example-bcg")
def bcg(book):
    share = np.diff(stats.norm.cdf(book.reach / book.meta.random_sd.iloc[1])).item()
    spread = [book.meta.random_sd.iloc[1], share, *book.studies]
    return Case(values=[*book.typical, *spread, book.meta.random_correlation])


@binds("laplace-several")
def laplace_several(book):
    """SymPy is slow with large matrices, so this is one factor of the made-up data."""
    beta, B = book.made_beta, 0.7 * book.in_h
    height, u, _ = book.by_laplace(beta, B)
    eta = book.made_X @ beta + book.made_o + B @ u
    bends = book.row_terms(eta, book.made_y, book.made_m)[2]
    given_u = stats.binom.logpmf(book.made_y, book.made_m, -np.expm1(-np.exp(eta)))
    return Case(
        {r"\tilde L_1": np.exp(height), r"L_{\hat u}": np.exp(given_u.sum())},
        {r"\hat u": u, "u": u, "B": B, "C": np.diag(-bends), "I": np.eye(len(u))},
        {r"\ell''": bends[0]},
        values=[-bends[0], B @ u],
    )


@binds("example-sicker-clinics")
def sicker_clinics(book):
    sizes = np.bincount(book.clinic)
    return Case(values=[len(sizes), sizes[0], *book.ratios.iloc[0]])


@binds("exercise-one-trial-groups")
def one_trial(book):
    risk = book.rescaled[-1]
    symbols = {r"\bar p": risk, r"\beta": 0.7 * np.sqrt(10), r"\sigma": 3}
    return Case(symbols, values=[1 - risk, special.ndtri(risk)], tolerance=1e-7)


@binds("exercise-laplace-by-hand")
def laplace_by_hand(book):
    u = book.u
    (mode,) = sp.solve(book.Q.diff(u).series(u, 0, 2).removeO(), u)
    true = sp.integrate(2 * book.p * (1 - book.p), (book.p, 0, 1))
    return Case(
        u,
        {"L": true, "L_u": book.one_each, r"\tilde L_1": book.by_hand},
        {r"\hat u": mode, r"Q''(\hat u)": book.at_mode[2]},
        values=[
            u * book.Phi.diff(u).subs(u, 0),
            2 * book.one_each.series(u, 0, 3).removeO(),
            sp.log(book.one_each),
            sp.log(book.one_each).diff(u, 2).subs(u, 0),
        ],
    )


@binds("exercise-modes-vary-less")
def modes_vary_less(book):
    mean_square = np.mean(book.squares)
    modes = np.sqrt(np.mean(book.effects.estimate**2))
    yield Case(book.b, book.scale, values=[book.in_sd])
    fitted = {r"\hat\sigma": book.spread.item(), "b": book.b}
    averaged = {"E_y": lambda square: square.subs(book.b, np.sqrt(mean_square))}
    yield Case(fitted, averaged, values=[modes, mean_square], tolerance=1e-4)
