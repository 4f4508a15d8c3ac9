"""Slow, obvious versions of the models: the two tails of a value, given the window before it."""

import numpy as np
from scipy import optimize, special, stats


def p_value(up, down, direction):
    return {"up": up, "down": down, "both": min(1, 2 * up, 2 * down)}[direction]


def student(t, degrees):
    return stats.t.sf(t, degrees), stats.t.cdf(t, degrees)


def normal(window, value):
    test = stats.ttest_ind([value], window)
    return student(test.statistic, test.df)


def robust(window, value, centre, sd):
    n = len(window)
    scale = sd * np.sqrt(1 + np.pi / (2 * n)) * (1 + 3 / n**2)
    return student((value - centre) / scale, max(1, 0.3675 * n - 0.1))


def mad(window, value):
    return robust(window, value, np.median(window), 1.4826 * stats.median_abs_deviation(window))


def iqr(window, value):
    return robust(
        window, value, np.quantile(window, [0.25, 0.75]).mean(), 0.7413 * stats.iqr(window)
    )


def poisson(window, value):
    n, total = len(window), window.sum()
    if n >= 30 and total >= 30:
        law = stats.poisson(total / n)
    else:  # the value's share of all the events
        law = stats.binom(int(total + value), 1 / (n + 1))
    return law.sf(value - 1), law.cdf(value)


def with_fitted_shape(up, down, degrees):
    """Tails at a known shape, as normal deviates, referred to Student's t."""
    return stats.t.sf(stats.norm.isf(up), degrees), stats.t.sf(stats.norm.isf(down), degrees)


def negative_binomial(window, value):
    n, mean, total = len(window), window.mean(), int(window.sum() + value)
    dispersion = max(0, window.var(ddof=1) - mean) / mean**2
    if dispersion > 1e-9:
        law = stats.betabinom(total, 1 / dispersion, n / dispersion)
    else:
        law = stats.binom(total, 1 / (n + 1))
    masses = law.pmf(np.arange(total + 1))
    up, down = min(1, masses[int(value) :].sum()), min(1, masses[: int(value) + 1].sum())
    degrees = (n - 1) / (1 + 1.25 * (dispersion + 1 / mean)) + min(4, 1 + n / 128)
    return with_fitted_shape(up, down, min(n - 1, degrees))


def gamma(window, value):
    n = len(window)
    spread = (np.log(window.mean()) - np.log(window).mean()) * n / (n - 1)
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - spread, 1e-4, 1e8)
    law = stats.f(2 * shape, 2 * n * shape)
    return with_fitted_shape(law.sf(value / window.mean()), law.cdf(value / window.mean()), n - 1)
