"""The merge by event time, on backlogs laid out as producers leave them."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.bus.routing import merge
from streamer.bus.routing.homes import Homes, listing
from streamer.bus.state.entries import RESIDENTS, TAUGHT
from streamer.events import Batch, Features

BUFFER = 1000
PRINTS = [-576059228811266673, -1684149462922036294, 1091659701304918778]


def queue(events, first=0, per_record=1):
    keys, times, numbers = zip(*events, strict=True) if events else ((), (), ())
    batch = Batch(list(keys), np.array(times, float), np.array(numbers, float))
    return merge.Queue.of(batch, (first + np.arange(len(events))) // per_record, 0.0)


def merged(events, partitions, per_record=1):
    """Each series' events, as their places in `events`, in the order that they leave the merge."""
    logs = [[] for _ in range(max(partitions) + 1)]
    for place, (event, partition) in enumerate(zip(events, partitions, strict=True)):
        logs[partition].append((*event, place))
    done, series = [0] * len(logs), defaultdict(list)
    while done != list(map(len, logs)):
        starts = list(zip(logs, done, strict=True))
        queues = [queue(log[at : at + BUFFER], at, per_record) for log, at in starts]
        full = [len(each) == BUFFER for each in queues]
        cuts = merge.backlog_cuts(queues, full) if any(full) else list(map(len, queues))
        assert any(cuts)
        assert all(q.boundary(cut) == cut for q, cut in zip(queues, cuts, strict=True))
        joined = merge.join([each[:cut] for each, cut in zip(queues, cuts, strict=True)])
        for index in merge.interleave(joined, cuts):
            series[joined.batch.keys[index]].append(int(joined.batch.values[index]))
        done = [at + cut for at, cut in zip(done, cuts, strict=True)]
    assert sorted(place for places in series.values() for place in places) == [*range(len(events))]
    return series


def disordered(series):
    return {key for key, places in series.items() if places != sorted(places)}


random = np.random.default_rng(1)
COUNT = 20_000
LAYOUTS = {
    "round robin": np.arange(COUNT) % 4,
    "random": random.integers(4, size=COUNT),
    "sticky": np.repeat(random.integers(4, size=COUNT // 200), 200),
    "skewed": random.choice(4, COUNT, p=[0.9, 0.07, 0.029, 0.001]),
}
STREAMS = {
    "few series": [(f"s{n % 7}", n // 7) for n in range(COUNT)],
    "many series": [(f"s{n % 5000}", n) for n in range(COUNT)],
    "one after another": [(f"s{n // 2500}", n % 2500) for n in range(COUNT)],
    "wrong clocks": [(f"s{n % 9}", n + {0: 1e8, 1: -1e8}.get(n % 9, 0)) for n in range(COUNT)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stream", STREAMS)
def test_each_series_leaves_in_its_own_order(stream, layout):
    assert not disordered(merged(STREAMS[stream], LAYOUTS[layout]))


def test_records_are_never_split():
    partitions = np.repeat(random.integers(4, size=COUNT // 100), 100)
    assert not disordered(merged(STREAMS["few series"], partitions, per_record=100))


def test_a_series_in_one_partition_keeps_its_order_whatever_its_times():
    events = [(f"s{n % 8}", time) for n, time in enumerate(random.random(COUNT))]
    assert not disordered(merged(events, LAYOUTS["round robin"]))


def test_one_absurd_time_disturbs_no_other_series():
    events = list(STREAMS["few series"])
    events[7000] = ("s0", 1e9)
    assert disordered(merged(events, LAYOUTS["random"])) <= {"s0"}


@given(st.integers(0, 2**32), st.integers(1, 50), st.sampled_from([1, 10, 500]))
def test_any_times_at_all_come_out_once(seed, series, per_record):
    random = np.random.default_rng(seed)
    keys, times = random.integers(series, size=4000), random.integers(100, size=4000)
    events = list(zip(map(str, keys), times, strict=True))
    merged(events, random.integers(3, size=4000), per_record)


def test_optional_columns_survive_a_join():
    features = Features([("x",)], np.array([[2.0]]))
    rich = Batch(["a"], np.ones(1), np.ones(1), features, [{"l": "v"}], np.array([2], np.int8))
    batch = merge.join([queue([("b", 0, 0)]), merge.Queue.of(rich, np.ones(1, int), 0.0)]).batch
    assert (batch.features.names, batch.features.values[1, 0]) == ([(), ("x",)], 2.0)
    assert (batch.labels, batch.kinds.tolist()) == ([None, {"l": "v"}], [0, 2])


def test_homes_never_change():
    prints = merge.fingerprints(["cpu", "memory", "disk"])
    assert prints.tolist() == PRINTS
    hashed = Homes(4, {}).of(prints).tolist()
    assert hashed == [number % 4 for number in PRINTS]
    stored = dict(listing(RESIDENTS, 9, ["memory"]))
    assert Homes(4, stored).of(prints).tolist() == [hashed[0], 9, hashed[2]]
    # Of the copies that were taught, a live series outranks all, and otherwise the hash chooses.
    for number in range(4):
        stored |= listing(TAUGHT, number, ["cpu", "memory"])
    stored |= listing(TAUGHT, 7, ["disk"])
    assert Homes(4, stored).of(prints).tolist() == [hashed[0], 9, 7]
