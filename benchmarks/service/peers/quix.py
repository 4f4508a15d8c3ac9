"""The service's peers on Quix Streams, exactly once. `benchmarks.service.python_peers` runs this.

It prints the events a second over TIMED events, which follow WARMUP events.
"""

import math
import sys
import time
from collections import defaultdict

import numpy as np
from quixstreams import Application
from river import anomaly

WINDOW = 1000
forests = defaultdict(lambda: anomaly.HalfSpaceTrees(limits={"value": (90, 110)}, seed=0))


def trees(event):
    """The models stay in memory, which spares this peer the cost of durable state."""
    forest, point = forests[event["key"]], {"value": event["value"]}
    score = forest.score_one(point)
    forest.learn_one(point)
    return score > 0.9999


def kde(event, state):
    window, value, flagged = state.get("window", []), event["value"], False
    if len(window) >= 30:
        points = np.array(window)
        width = 1.06 * points.std() * len(points) ** -0.2
        kernels = np.exp(-0.5 * ((value - points) / width) ** 2)
        flagged = kernels.mean() / (width * math.sqrt(2 * math.pi)) < 1e-5
    state.set("window", [*window[1 - WINDOW :], value])
    return flagged


def main(peer, bootstrap, topic, folder, warmup, timed):
    app = Application(
        broker_address=bootstrap,
        consumer_group=f"{topic}-{peer}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=f"{folder}/quix",
        loglevel="ERROR",
    )
    seen, times = 0, []

    def count(_):
        nonlocal seen
        seen += 1
        if seen in (int(warmup), int(warmup) + int(timed)):
            times.append(time.perf_counter())
            if len(times) == 2:
                app.stop()

    frame = app.dataframe(app.topic(topic, value_deserializer="json")).update(count)
    frame = frame.filter(trees) if peer == "trees" else frame.filter(kde, stateful=True)
    frame.to_topic(app.topic(f"{topic}-{peer}-alerts"))
    app.run()
    print(int(timed) / (times[1] - times[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
