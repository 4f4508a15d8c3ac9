"""A slow, obvious `auto`, which keeps every error and imports nothing from the model.

It covers the four stages for a series' first day, at one event a minute, with no trend and no
repeated value. So it has no rhythms. `test_twin.py` checks those against plain means.
"""

import json
from pathlib import Path

import numpy as np

FITTED = json.loads((Path(__file__).parents[3] / "streamer/models/auto/scorer.json").read_text())


def cut(value, reach):
    return np.clip(value, -reach, reach)


def forecasts(times, values):
    """Stage 1: from the ninth event on, the three levels, their usual errors and the factor."""
    centre = np.sort(values[:8])[3]
    levels = np.full(3, centre)
    scales = np.full(3, np.sort(abs(values[:8] - centre))[:-1].sum() / 6)
    last, displaced, points = np.zeros(3), 0, 8
    bins, visits = {}, {}
    for row in range(8, len(values)):
        own = (int(times[row] // 3600), "level")
        factor = np.prod([bins.get(name, 1.0) for name in own])
        units, errors = scales * factor, values[row] - levels
        yield levels.copy(), units, factor

        points = min(points + 1, 720)
        reach = 4 * units + [1, 1, 0] * abs(last) * (last * errors > 0)
        levels += cut(errors, reach) * [1 / 2, 1 / 8, (abs(displaced) < 8) / points]
        side = np.sign(errors[2]) * (abs(errors[2]) >= 4 * units[2])
        displaced = displaced + side if side * displaced >= 0 else side
        displaced -= 0 if side else cut(displaced, 2)
        scales += (np.minimum(abs(errors), 6 * units) / factor - scales) / (4 + (row - 7) / 2)
        for name in own:
            visits[name] = min(visits.get(name, 0) + 1, 960)
            gain = (min(abs(errors[1]) / scales[1] / factor, 3) - 1) / (120 + visits[name])
            bins[name] = bins.get(name, 1.0) * (1 + gain)
        last = errors


def evidence(times, values):
    """Stage 2: from the ninth event on, the inputs by name, or None where it does not stand out."""
    past = np.zeros((0, 6))  # The errors of each view, as its peaks are kept.
    mean = None
    deviation = last = noise = burst = outliers = spikes = skew = 0.0
    for row, (levels, units, factor) in enumerate(forecasts(times, values)):
        value, mean = values[row + 8], levels[2] if mean is None else mean
        fast, medium, slow = (value - levels) / units
        breadth, unrest = max(deviation, units[2]), noise
        noise += (min(abs(medium), 12) - noise) / 16
        burst += (cut(slow, 1000) - burst) / 4
        means = min(abs(medium), noise), cut(slow, abs(burst)) * (slow * burst > 0)
        errors = np.array([fast, medium, slow, (value - mean) / breadth, *means])
        sizes = np.array([*units[:2] / factor, units[2], breadth, units[1] / factor, units[2]])
        age = min(row + 8, 200) if units[2] > 1.2 * units[1] else row + 8
        lead = _lead(levels, units)
        inputs = _compare(errors, sizes, past)
        if abs(errors[lead]) < 2 or not inputs.pop("stands out"):
            yield None
        else:
            way = np.sign(errors[lead])
            inputs |= {
                "age": age / 1000,
                "repeats": 1,
                "outliers": 1 + 100 * outliers,
                "spikes": 1 + 100 * spikes,
                "skew": (1 + way * skew) ** 4,
                "rise": 2 if way > 0 else 0.5,
                "slow over fast": units[2] / units[0],
                "factor": factor,
                "outward": 2 if way * errors[3] > 0 else 0.5,
                "unrest": 0.2 + unrest,
                "value over slow": breadth / sizes[2],
                "share of range": (1 + min(abs(slow), 1000)) / (1 + _range(past[:, 3]) / sizes[2]),
            }
            yield {name: np.log(np.clip(ratio, 0.01, 1000)) for name, ratio in inputs.items()}

        weight, offset, largest = (
            1 / (row + 5),
            cut(value - mean, 8 * breadth),
            abs(errors[:4]).max(),
        )
        mean, deviation = mean + weight * offset, deviation + weight * (abs(offset) - deviation)
        outliers += weight * ((largest > 8) - outliers)
        spikes += weight * ((abs(slow) > 4 and abs(last) < 2) - spikes)
        skew += weight * ((medium < 0) - 0.5 - skew)
        past, last = np.vstack([past, cut(errors, 1000) * sizes]), slow


def _lead(levels, units):
    if abs(levels[1] - levels[2]) > 2.5 * units[2] and units[2] < 5 * units[0]:
        return 2
    lead = 1 if units[1] < 0.95 * units[2] else 2
    return 0 if units[0] < 0.95 * units[lead] else lead


def _peaks(past):
    """The largest of each block of twelve but the last, in descending order, and their number."""
    blocks = max(len(past) // 12 - 1, 0)
    largest = past[: 12 * blocks].reshape(blocks, 12).max(axis=1, initial=0)
    return np.append(np.sort(largest)[::-1], np.zeros(24)), blocks


def _range(past):
    return sum(peaks[min(11, blocks // 2)] for peaks, blocks in (_peaks(past), _peaks(-past)))


def _compare(errors, units, past):
    inputs = {"stands out": False}
    views = ("fast", "medium", "slow", "value", "noise", "burst")
    for view, error, unit, own in zip(views, errors, units, past.T, strict=True):
        own = np.maximum(own * (-1 if error < 0 else 1) / unit, 0)
        peaks, blocks = _peaks(own)
        recent = (own * 0.97 ** np.arange(len(own))[::-1]).max(initial=0)
        others = {
            "peak 1": peaks[0],
            "peak 3": peaks[min(2, blocks // 4)],
            "peak 12": peaks[min(11, blocks // 2)],
            "peak 24": peaks[min(23, blocks * 3 // 4)],
        }
        for name, other in others.items():
            inputs[f"{view}: {name}"] = (1 + min(abs(error), 1000)) / (1 + other)
        least = min(8, max(2, peaks[min(23, len(past) // 24)]))
        inputs["stands out"] |= abs(error) > max(least, recent)
    for rank in ("peak 1", "peak 3"):
        inputs[f"any: {rank}"] = max(inputs[f"{view}: {rank}"] for view in views)
    return inputs


def p_values(times, values):
    """Stages 3 and 4, with the score's share of the threshold. The first eight are left out."""
    hidden, direct = np.array(FITTED["hidden"]), np.array(FITTED["direct"])
    levels = np.log([2.5e-3, 1e-3, 3e-4, 5e-5, 1e-5, 1e-8])
    for named in evidence(times, values):
        if named is None:
            yield 1.0
            continue
        inputs = np.array([*(named[name] for name in FITTED["inputs"]), 1])
        score = np.maximum(inputs @ hidden, 0) @ FITTED["output"] + inputs @ direct
        ages = np.log([10, 50, 210, 930, 6000])
        knots = [
            np.interp(np.log(1000 * np.exp(named["age"]) + 1), ages, by_age)
            for by_age in np.transpose(FITTED["scores"][0])
        ]
        part = np.clip(np.searchsorted(knots, score), 1, 5)
        line = np.polyfit(knots[part - 1 : part + 1], levels[part - 1 : part + 1], 1)
        yield min(np.exp(np.polyval(line, score)) / 0.82, 1.0)
