"""The events behind the snapshots in this folder, which release 0.1.0 wrote in format 1.

Each scene has a past, which the snapshot has learned, and a future that continues it. A file also
holds what that release knew at the end of the past, and how it scored the future. To write the
files again, run this one with the Python of a checkout of that release.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgpack
import numpy as np

from streamer import Detector
from streamer.detector import snapshots
from streamer.events import Batch, Features

START = 1_767_225_600.0  # a Thursday, at midnight
HOUR, DAY = 3600.0, 86_400.0
MODELS = ["auto", "kde", "poisson", "negative-binomial", "gamma", "normal"]
MODELS += ["z", "t", "chisq", "iqr", "mad"]
# The rules of the scene `models`, by the first part of the keys that they are for.
RULES = {model: {"model": model} for model in MODELS} | {
    "auto-supplied": {"model": "auto"},
    "kde-supplied": {"model": "kde"},
    "auto-derived": {"model": "auto", "features": ["hour"]},
    "kde-both": {"model": "kde", "features": ["load", "hour"]},
    "logarithm": {"model": "normal", "transform": "log"},
    "counter": {"model": "normal", "counter": True},
    "counted": {"model": "poisson", "bucket": 120},
}
MODELS_END = START + 300 * 60
AUTO_END = START + 35 * DAY + 12 * HOUR


def model_series():
    """A steady series, one that ends its past with a spike, and one that is silent by then."""
    random, times = np.random.default_rng(1), START + 60.0 * np.arange(400)
    for name in RULES:
        for role in ("steady", "incident", "silent"):
            load = random.integers(3, size=len(times)) * name.endswith(("supplied", "both"))
            values = random.poisson(100 + 50 * load).astype(float)
            if name not in ("poisson", "negative-binomial"):
                values += random.random(len(times))
            values[299] *= 10 if role == "incident" else 1
            sent = (role != "silent") | (times < MODELS_END - HOUR) | (times >= MODELS_END)
            values = values.cumsum() if name == "counter" else values
            yield f"{name}/{role}", times[sent], values[sent], load[sent] if load.any() else None


def rhythm(times):
    """The mean of the series `rhythm`: high at noon, and lower at weekends."""
    weekend = (times // DAY + 3) % 7 >= 5
    return 100 - 30 * np.cos(2 * np.pi * times / DAY) - 40 * weekend


def auto_series():
    """Five weeks of past and two of future, every ten minutes, with the default settings."""
    random, times = np.random.default_rng(2), START + 600.0 * np.arange(49 * 144)
    size, ending = len(times), (times >= AUTO_END - 1800) & (times < AUTO_END)
    yield "rhythm", times, random.normal(rhythm(times), 2), None
    yield "counts", times, random.poisson(4, size).astype(float), None
    yield "incident", times, random.normal(50, 1, size) + 30 * ending, None
    yield "constant", times, np.full(size, 7.0), None
    sent = (times < AUTO_END - DAY) | (times >= AUTO_END)
    yield "silent", times[sent], random.normal(50, 1, size)[sent], None
    # These fill a second block. The first has sent one event, the next two, and so on.
    for number in range(20):
        young = times[times >= AUTO_END - 600 * (number + 1)][:100]
        yield f"young{number}", young, random.normal(10, 1, 100), None


class Scene(NamedTuple):
    name: str
    settings: dict
    series: Callable
    interval: float
    end: float

    def events(self, start, stop):
        """The events from `start` until before `stop`, in order of time."""
        rows = [
            (time, key, values[index], np.nan if loads is None else loads[index])
            for key, times, values, loads in self.series()
            for index, time in enumerate(times)
            if start <= time < stop
        ]
        times, keys, values, loads = zip(*sorted(rows), strict=True)
        names = [() if np.isnan(load) else ("load",) for load in loads]
        features = Features(names, np.array(loads, float)[:, None]) if any(names) else None
        labels = [{"of": key} for key in keys]
        return Batch(list(keys), np.array(times), np.array(values), features, labels)

    def future(self):
        return self.events(self.end, np.inf)

    def stored(self):
        return msgpack.unpackb(self.path.read_bytes())

    def load(self):
        stored = self.stored()
        return snapshots.load(stored["head"], stored["chunks"])

    @property
    def path(self):
        return Path(__file__).with_name(f"{self.name}.msgpack")

    def write(self):
        assert snapshots.VERSION == 1, "Run this with release 0.1.0."
        detector = Detector(**self.settings)
        detector.process("forgotten", [START], [1.0])  # which leaves a free row among the others
        # The first tick finds the silent series overdue, and the second finds them silent.
        overdue = self.end - 10 * self.interval
        alerts = detector.feed(self.events(START, overdue)).alerts + detector.tick(overdue).alerts
        alerts += detector.feed(self.events(overdue, self.end)).alerts
        detector.forget("forgotten")
        alerts += detector.tick(self.end).alerts
        head, chunks, _ = snapshots.dump(detector)
        resolved = {alert.incident for alert in alerts if alert.kind == "resolved"}
        opened = [alert for alert in alerts if alert.opens and alert.incident not in resolved]
        stored = {
            "head": head,
            "chunks": chunks,
            "points": {key: detector.points(key).points.tobytes() for key in detector.keys()},  # noqa: SIM118
            "census": list(detector.census()),
            "open": [[alert.key, alert.kind, alert.incident, alert.severity] for alert in opened],
        }
        outcome = detector.feed(self.future())
        keys, p_values = np.array(outcome.keys), outcome.scores["p_value"].astype("<f4")
        stored["p_values"] = {key: p_values[keys == key][:10].tobytes() for key in stored["points"]}
        self.path.write_bytes(msgpack.packb(stored))


EVERY_MODEL = Scene(
    "models",
    {"window": 40, "rules": [{"match": f"{name}/*"} | rule for name, rule in RULES.items()]},
    model_series,
    60.0,
    MODELS_END,
)
AUTO = Scene("auto", {}, auto_series, 600.0, AUTO_END)

if __name__ == "__main__":
    EVERY_MODEL.write()
    AUTO.write()
