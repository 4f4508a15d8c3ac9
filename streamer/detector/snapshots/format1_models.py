"""Fills a pool from the models of format 1, for the parts that a copy by name cannot give.

Format 1 had another `auto`. Its rhythms and its largest past errors are translated, and the rest
of today's state is learned again from its window, so that the series needs no new warm-up.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from streamer.config.detector import SeriesSettings
from streamer.detector.scoring import incidents
from streamer.detector.scoring.pace import MEMORY
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots.layouts import copy_arrays
from streamer.events import Floats, Indices, Records
from streamer.models.auto import evidence
from streamer.models.auto.forecasting.profiles import DAILY, FIRST, LAPS, PERIODS, SLOTS, WEEKLY
from streamer.models.auto.forecasting.records import FAST, SLOW
from streamer.models.auto.forecasting.updates import SETTLING
from streamer.models.transforms import inverse

OLD_SLOTS = 168  # In each of its two cycles. Slot 0 was centred on the epoch.
OLD_VALUE, OLD_RHYTHM = 0, 1  # Its views of the value, and of the value less its rhythm.


def copy_by_name(
    old: Mapping[str, Records], series: Records, settings: SeriesSettings, pool: Pool, rows: Indices
) -> None:
    """For a model whose fields still mean what they meant in format 1."""
    copy_arrays(pool, rows, old)
    tracks, new = old["tracks"], pool.tracks
    new["pace"]["last"][rows] = _last_points(series, settings)
    new["pace"]["interval"][rows] = intervals = _intervals(series, settings)
    new["pace"]["gaps"][rows] = np.minimum(tracks["count"] - 1, MEMORY).clip(0) * (intervals > 0)
    if settings.power == 1:
        new["extent"]["least"][rows] = tracks["recent"].min(axis=1, initial=0)
        new["extent"]["greatest"][rows] = tracks["recent"].max(axis=1, initial=0)
    # An open incident learns where the series was at its next flag. Until then flags decide alone.
    new["normal"]["tolerance"][rows], new["least_p"][rows] = np.inf, tracks["incident_p"]
    new["flags"][rows], new["patience"][rows] = 1, incidents.PATIENCE
    new["look_time"][rows], new["look_level"][rows] = tracks["incident_time"], np.nan


def convert_auto(
    old: Mapping[str, Records], series: Records, settings: SeriesSettings, pool: Pool, rows: Indices
) -> None:
    states, intervals = old["state"], _intervals(series, settings)
    # The learner never leaves warm-up, so it opens no incident and withholds no outlier.
    learner = Pool(dataclasses.replace(settings, warmup=10**9), eager=True)
    learner.reserve(len(rows))
    memories = learner.arrays["state"][: len(rows)]
    forecasters = memories["forecaster"]
    forecasters["start"] = series["first"]
    _set_profiles(forecasters, states["cycles"], intervals)
    _set_riders(forecasters, states["cycles"])

    owners = np.repeat(np.arange(len(rows)), sizes := states["size"])
    ages = np.repeat(np.cumsum(sizes), sizes) - 1 - np.arange(len(owners))
    values = old["window"][owners, (states["next"][owners] - 1 - ages) % settings.window]
    if settings.power != 1:
        values = np.array([inverse(value, settings.power) for value in values.tolist()])
    learner.score(owners, _last_points(series, settings)[owners] - ages * intervals[owners], values)

    # A window keeps no times, so the guessed ones may have taught the profiles something wrong.
    _set_profiles(forecasters, states["cycles"], intervals)
    _set_peaks(memories, states["views"])
    for name in ("size", "next", "run", "constant"):
        memories["window"][name] = states[name]
    memories["window"]["points"] = 0  # The moments are worked out afresh at the next event.
    pool.arrays["state"][rows] = memories
    kept = {name: old[name] for name in ("tracks", "window")}
    copy_by_name(kept, series, settings, pool, rows)


def _last_points(series: Records, settings: SeriesSettings) -> Floats:
    return np.asarray(
        (series["cursor"] - 1.0) * settings.bucket if settings.bucket else series["last"]
    )


def _intervals(series: Records, settings: SeriesSettings) -> Floats:
    """Format 1 kept the second longest recent gap, which jitter and outages make too long."""
    if settings.bucket:
        return np.full(len(series), settings.bucket)
    mean = (series["last"] - series["first"]) / np.maximum(series["seen"] - 1, 1)
    return np.asarray(
        np.where((series["interval"] > 0) & (series["interval"] < mean), series["interval"], mean)
    )


def _set_profiles(forecasters: Records, cycles: Records, intervals: Floats) -> None:
    profiles = forecasters["profiles"]
    for which in (DAILY, WEEKLY):
        width, places = PERIODS[which] / SLOTS[which], slice(FIRST[which], FIRST[which + 1])
        middles = (np.arange(SLOTS[which]) + 0.5) * width - np.minimum(intervals, width)[
            :, None
        ] / 2
        swings, laps = _sample(cycles[:, which], middles / PERIODS[which])
        if which == WEEKLY:  # The old week held only what the day had left over.
            daily, _ = _sample(cycles[:, DAILY], middles / PERIODS[DAILY])
            swings += daily * cycles[:, DAILY]["used"][:, None]
        # A cycle in its first lap says nothing yet, and is learned again from the window.
        known = (laps > 0) & (cycles[:, which]["visits"] > 0)[:, None]
        profiles["swing"][:, places][known] = swings[known].clip(-1e30, 1e30)
        profiles["laps"][:, places][known] = laps[known].clip(2, LAPS)
        cycle = profiles["cycles"][:, which]
        cycle["filled"] = np.count_nonzero(profiles["laps"][:, places], axis=1)
        cycle["visits"] = np.maximum(cycle["visits"], known.any(axis=1))


def _sample(cycles: Records, laps: Floats) -> tuple[Floats, Records]:
    """The swings of old cycles at these fractions of a lap, and the visits behind each."""
    before, share = np.divmod(laps * OLD_SLOTS, 1)
    rows = np.arange(len(cycles))[:, None]
    left, right = ((before.astype(np.int64) + step) % OLD_SLOTS for step in (0, 1))
    swings = np.where(cycles["laps"] > 0, cycles["profile"] - cycles["mean"][:, None], 0)
    visits = np.minimum(cycles["laps"][rows, left], cycles["laps"][rows, right])
    return swings[rows, left] * (1 - share) + swings[rows, right] * share, visits


def _set_riders(forecasters: Records, cycles: Records) -> None:
    for which in (DAILY, WEEKLY):
        cycle, rider = cycles[:, which], forecasters["riders"][:, which + 1]
        rider["levels"] = cycle["mean"][:, None]
        rider["events"] = (cycle["visits"] > 0) * (2 * SETTLING + 1)
        rider["compared"] = cycle["visits"]
        forecasters["horizons"]["rhythm"][cycle["used"]] = which + 1


def _set_peaks(memories: Records, views: Records) -> None:
    """Bring over the spikes that a series had come to accept, which its window may not show."""
    history, horizons = memories["history"], memories["forecaster"]["horizons"]
    rhythmic = (horizons["rhythm"][:, SLOW] > 0) & (views[:, OLD_RHYTHM]["count"] > 0)
    residual = np.where(rhythmic, views[:, OLD_RHYTHM], views[:, OLD_VALUE])
    scale = np.maximum(horizons["scale"][:, SLOW], 1e-150)[:, None]
    for side in range(2):
        errors = _old_peaks(residual, side).clip(max=evidence.LARGEST * scale)
        for view in range(evidence.VALUE + 1):
            old = _old_peaks(views[:, OLD_VALUE], side) if view == evidence.VALUE else errors
            # The horizons that follow a wandering series closely never had errors so large.
            alike = horizons["scale"][:, min(view, SLOW), None] > 0.8 * scale
            _merge(history["peaks"][:, 2 * view + side], (old * alike).clip(max=1e30))
        tail = memories["errors"]["tails"][:, side]
        steady = horizons["scale"][:, FAST, None] > 0.8 * scale
        _merge(tail["peaks"][:, 0], errors / scale * steady)
        tail["threshold"] = tail["peaks"][np.arange(len(tail)), 0, tail["kept"]]
    history["admission"] = history["peaks"][..., -1]


def _old_peaks(views: Records, side: int) -> Floats:
    """As distances from the view's mean. The lower tail held negated values."""
    tail = views["tails"][:, side]
    distances = tail["peaks"][:, 0] - (1 - 2 * side) * views["mean"][:, None]
    return np.where(np.arange(distances.shape[1]) < tail["sizes"][:, :1], distances, 0).clip(0)


def _merge(peaks: Floats, old: Floats) -> None:
    """Add to rows of descending peaks the old ones that are larger than any of them."""
    larger = np.where(old > 1.1 * peaks[:, :1], old, -np.inf)
    peaks[:] = -np.sort(-np.hstack([peaks, larger]), axis=1)[:, : peaks.shape[1]]
