import sympy as sp

from tools.binding import Case, Rows, binds


def pairs(book):
    return {"b": book.b, "c": book.c, r"\beta": book.beta, "F": book.F}


def two_by_two(book):
    counts = {"y_1": book.y1, "m_0": book.m0, "m_1": book.m1}
    return counts | {"s": book.s, "M": book.M}


@binds("laser-pairs")
def laser(book):
    return Case(values=[len(book.outcomes), *book.kinds])


@binds("discordant-pair")
def discordant(book):
    odds = book.first_way / book.second_way
    return Case(
        book.beta, {r"F(\beta)": book.given_discordant, r"\omega": odds}, values=[1]
    )


@binds("pairs-double")
def doubled(book):
    return Case(pairs(book), {r"\hat\beta": book.doubled}, values=[book.profile])


@binds("conditional-likelihood", in_every_case=True)
def likelihood(book):
    # The terms are recovered from the binomial probabilities, at an intercept of zero.
    failing = book.chance([0, 0, 0], book.trials, book.risks)
    terms = {
        u: (each / failing).subs(book.gamma, 0) for u, each in book.joint.items()
    }
    for u in book.possible:
        rows = {"m": Rows(book.trials), "u": Rows(u), r"\eta": Rows(book.eta)}
        sums = {"B(s)": sum(book.terms), r"\sum_u a(u)": sum(terms.values())}
        each = {"a(u)": terms[u], "a(y)": terms[book.seen]}
        yield Case(rows, sums, each, values=[book.given_total] * (u == book.seen))


@binds("one-case")
def one_case(book):
    symbols = {r"\eta": Rows(book.eta), "F": book.F}
    return Case(symbols, values=book.checks[0].left)


@binds("conditional-score")
def score(book):
    beta, x, u = book.beta, sp.symbols("x_1:4"), book.possible[0]

    def statistic(counts):
        return sum(count * each for count, each in zip(counts, x))

    def mean(power):
        terms = (statistic(u) ** power * share[u] for u in book.possible)
        return sum(terms)

    at = {eta: each * beta + eta for eta, each in zip(book.eta, x)}
    terms = {u: book.a(u, book.trials, book.eta).subs(at) for u in book.possible}
    B = sum(book.terms).subs(at)
    share = {u: term / B for u, term in terms.items()}
    loglik = sp.log(share[book.seen])
    return Case(
        {"u": Rows(u), "x": Rows(x), "a(u)": terms[u], "B(s)": B},
        {"T": sp.log(terms[u]).diff(beta), "t": statistic(book.seen)},
        {"U": loglik.diff(beta), "H": loglik.diff(beta, 2)},
        {"E(T)": mean(1), r"\operatorname{Var}(T)": mean(2) - mean(1) ** 2},
        values=[share[u]],
    )


@binds("conditional-recursion", in_every_case=True)
def recursion(book):
    eta = sp.symbols("eta_1:6")

    def listed(rows):
        single = [1] * rows
        return lambda s: sp.Add(
            *(book.a(u, single, eta) for u in book.allocations(single, s))
        )

    B = Rows(map(listed, range(6)), start=0)
    for i, s in [(4, 2), (3, 1)]:
        yield Case({"B": B, r"\eta": Rows(eta), "i": i, "s": s})


@binds("total-by-fourier")
def fourier(book):
    rows = {"p": Rows(book.p), "q": Rows(1 - each for each in book.p)}
    symbols = {"P(s)": book.of_total, "s": sum(book.seen), r"\xi": book.xi}
    sizes = {"m": Rows(book.trials), "K": book.K}
    return Case(rows, symbols, sizes, values=[sp.arg(book.xi) / (2 * sp.pi)])


@binds("mantel-haenszel")
def mantel_haenszel(book):
    at = {book.y1: 2, book.m0: 5, book.m1: 3, book.s: 6}
    derived = {"U": book.U, r"\mathcal I": book.info, r"\beta": 0}
    return Case(two_by_two(book), derived, values=[book.U**2 / book.info], at=at)


@binds("mcnemar")
def mcnemar(book):
    return Case(pairs(book), values=[book.mcnemar])


@binds("exact-distribution")
def distribution(book):
    counts = Rows((book.N.get(v, 0) for v in range(max(book.N) + 1)), start=0)
    symbols = {"N": counts, "t": book.t}
    return Case(book.beta, symbols, {"P(T = t)": book.at_t})


@binds("fisher-exact", in_every_case=True)
def fisher(book):
    margins = {"m_0": 9, "m_1": 6, "s": 7, "M": 15, r"\beta": 0}
    for t, share in zip(book.counted, book.null):
        yield Case(margins, {"t": t, "P(T = t)": share})


@binds("example-fisher-pages")
def pages(book):
    counts = [book.shop.visits[0], book.shop.sold.sum()]
    return Case(values=[*counts, book.all_five, book.pages.p_value.item()])


@binds("exact-limits")
def limits(book):
    tails = {
        r"P(T \ge t \mid \beta_{\mathrm{lower}})": book.at_limits[0],
        r"P(T \le t \mid \beta_{\mathrm{upper}})": book.at_limits[1],
        r"\alpha": book.alpha,
    }
    return Case(tails, values=[book.checks[2].left], tolerance=1e-7)


@binds("exact-at-extreme")
def extreme(book):
    return Case({"P(T = t)": book.at_lower, r"\alpha": book.alpha}, tolerance=1e-7)


@binds("factor-for-sets")
def factor(book):
    return Case(values=book.ratios)


@binds("small-strata-bias")
def bias(book):
    return Case(
        two_by_two(book), {r"\beta": 0}, values=[book.curvature / book.info]
    )


@binds("exercise-exact-pairs")
def exact_pairs(book):
    counts = [book.only_treated, book.discordant]
    return Case(values=[1 - book.alpha, *counts, *book.share, *book.reported])


@binds("exercise-fewest-pairs")
def fewest(book):
    p_values, cutoff = book.p_values, book.stats.chi2.isf(book.alpha, 1)
    exact = min(c for c in p_values if p_values[c] < book.alpha)
    score = min(
        c for c in range(1, 9) if book.mcnemar.subs({book.b: 0, book.c: c}) > cutoff
    )
    values = [book.alpha, p_values[exact] / 2, cutoff, score, p_values[score]]
    return Case({"c": exact}, values=values)


@binds("exercise-probit-pair")
def probit(book):
    p = {"p_0": book.Phi, "p_1": book.raised, r"\beta": 1}
    q = {"q_0": 1 - book.Phi, "q_1": 1 - book.raised}
    yield Case(p, q, {r"\gamma": 0}, values=[book.probit_odds, book.low])
    yield Case({r"\gamma": 2}, values=[book.high])
