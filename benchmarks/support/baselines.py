"""Common detectors to compare with. Each takes one series and a two-sided false-alarm rate.

Each returns 1 where it flags a value, 0 where it does not, and NaN while it warms up.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from streamer.config.model import ModelSettings

WARMUP, WINDOW = ModelSettings().warmup_points, ModelSettings().window


def rolling_z(values, threshold):
    """The normal curve, with the mean and deviation of the window taken as exact."""
    values = values - values[0]
    ends = np.arange(WARMUP, len(values))
    starts = np.maximum(ends - WINDOW, 0)
    sums, squares = (np.cumsum(np.append(0, values**power)) for power in (1, 2))
    size = ends - starts
    mean = (sums[ends] - sums[starts]) / size
    variance = (squares[ends] - squares[starts] - size * mean**2) / (size - 1)
    flagged = (values[ends] - mean) ** 2 > ndtri(threshold / 2) ** 2 * np.maximum(variance, 0)
    return np.append(np.full(WARMUP, np.nan), flagged)


def plain_kde(values, threshold):
    """Gaussian kernels of Scott's width. The p-value is the mass where the density is lower.

    It is worked out on a grid, and again each time that a twentieth of the window is new.
    """
    flags, start = np.full(len(values), np.nan), WARMUP
    while start < len(values):
        window = values[max(0, start - WINDOW) : start]
        block = slice(start, start + len(window) // 20)
        width = window.std(ddof=1) * len(window) ** -0.2 or 1e-9
        edges = np.arange(window.min() - 6 * width, window.max() + 6 * width, width / 8)
        cells = np.bincount(np.searchsorted(edges, window), minlength=len(edges) + 1)
        mass = gaussian_filter1d(cells / len(window), 8, mode="constant", truncate=6)
        ordered = np.sort(mass)
        least = ordered[np.searchsorted(ordered.cumsum(), threshold)]
        flags[block] = mass[np.searchsorted(edges, values[block])] < least
        start = block.stop
    return flags


def spot(values, threshold):
    """libspot at its defaults, once for each tail, fitted to the first window."""
    import libspot

    flags = np.full(len(values), np.nan)
    if len(values) > WINDOW:
        flags[WINDOW:] = 0
        for low in (0, 1):
            tail = libspot.Spot(threshold / 2, low=low)
            try:
                tail.fit(values[:WINDOW].tolist())
            except RuntimeError:  # ties have left it no tail to fit
                continue
            verdicts = np.array([tail.step(value) for value in values[WINDOW:].tolist()])
            flags[WINDOW:][verdicts == libspot.ANOMALY] = 1
    return flags


BASELINES = {"rolling z": rolling_z, "plain KDE": plain_kde, "libspot": spot}
