"""The merge by event time, on backlogs laid out as producers leave them.

The readers and the homes are the real ones' ledgers and merges. They act in a random order, at very
different speeds, and each is now and then replaced by what it had stored.
"""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.bus.routing.homes import Homes, fingerprints, listing
from streamer.bus.routing.merge import Merge, StoredMerge
from streamer.bus.routing.pacing import BlockSize, Frontier, Ledger, LedgerSummary, SourceReport
from streamer.bus.routing.packets import PACKET_BYTES, Bulletin, Packet
from streamer.bus.state.entries import RESIDENTS, TAUGHT, seal, unseal
from streamer.events import Batch

BLOCK, PIECE, WINDOW, QUOTA = 500, 400, 2000, 300  # all in events
PRINTS = [-576059228811266673, -1684149462922036294, 1091659701304918778]


def restored(merge):
    return Merge(unseal(seal(merge.stored()), StoredMerge, b"merge"))


def taken(merge, offset, record):
    if isinstance(record, bytes):
        return list(merge.take_packet(Packet.decode(record), offset))
    return list(merge.take_bulletin(record))


def flat(steps):
    """The events' values and the ticks, wherever the batches were cut."""
    return [x for s in steps for x in ([s] if isinstance(s, float) else s.batch.values.tolist())]


class RouterGroup:
    """Each event's value is its place in the stream."""

    def __init__(self, events, partitions, seed=0, written=None):
        keys, times = zip(*events, strict=True)
        self.batch = Batch(list(keys), np.array(times, float), np.arange(len(events), dtype=float))
        self.written = self.batch.values if written is None else written
        self.numbers, self.random = range(max(partitions) + 1), np.random.default_rng(seed)
        self.homes = fingerprints(keys) % len(self.numbers)
        self.unread = [np.flatnonzero(partitions == number) for number in self.numbers]
        self.sizes = list(map(len, self.unread))
        self.ledgers = [Ledger(LedgerSummary()) for _ in self.numbers]
        self.merges = [Merge() for _ in self.numbers]
        self.inboxes, self.steps = ([[] for _ in self.numbers] for _ in range(2))
        self.offsets, self.clock, self.most_held = [0 for _ in self.numbers], itertools.count(1), 0

    def run(self):
        """Each series' events, as their places in the stream, in the order that they are scored."""
        speeds = self.random.choice([1, 10], len(self.numbers))
        for number in self.random.choice(self.numbers, 20_000, p=speeds / speeds.sum()).tolist():
            self.read(number)
            self.score(number)
            if self.random.random() < 0.05:
                summary = unseal(seal(self.ledgers[number].summary()), LedgerSummary, b"source")
                self.ledgers[number] = Ledger(summary)
                self.merges[number] = restored(self.merges[number])
            if all(any(isinstance(step, float) for step in steps) for steps in self.steps):
                break
        series = defaultdict(list)
        for inbox, steps, offset in zip(self.inboxes, self.steps, self.offsets, strict=True):
            replay = Merge()
            assert flat(steps) == [
                each for n in range(offset) for each in flat(taken(replay, n, inbox[n]))
            ]
            # The first tick must not come before any event, since all were there from the start.
            for step in itertools.takewhile(lambda step: not isinstance(step, float), steps):
                for key, place in zip(step.batch.keys, step.batch.values.tolist(), strict=True):
                    series[key].append(int(place))
        assert sorted(itertools.chain(*series.values())) == [*range(len(self.batch))]
        return series

    def read(self, number):
        ledger, now = self.ledgers[number], float(next(self.clock))
        if len(self.unread[number]) and not ledger.is_full(WINDOW):
            events, self.unread[number] = np.split(self.unread[number], [PIECE])
            start = ledger.sent.end
            shares = (start + np.arange(len(events))) / self.sizes[number]
            times = np.stack([self.batch.times[events], self.written[events], shares])
            ends = ledger.add(times, len(events), 0, now, BlockSize(BLOCK, np.inf))
            rows = [
                (number, end, 0, end - last) for last, end in itertools.pairwise([start, *ends])
            ]
            whole = Packet(np.array(rows), self.batch.select(events))
            for home, inbox in enumerate(self.inboxes):
                inbox += whole.split(np.flatnonzero(self.homes[events] == home), QUOTA)
        known = {n: SourceReport(n) for n in self.numbers} | self.merges[number].reports
        ledger.release(Frontier((known | {number: self.report(number, now)}).values()), lateness=5)
        for inbox in self.inboxes:
            inbox.append(Bulletin([self.report(number, now)], "id", len(self.numbers), QUOTA))

    def report(self, number, now):
        ledger, caught_up = self.ledgers[number], now * (not len(self.unread[number]))
        progress = ledger.released.end, ledger.held, ledger.sent.read, ledger.sent.watermark
        return SourceReport(
            number, *progress, ledger.falling, caught_up, caught_up * (not ledger.held)
        )

    def score(self, number):
        merge, inbox, start = self.merges[number], self.inboxes[number], self.offsets[number]
        self.offsets[number] = len(inbox) - self.random.integers(min(5, len(inbox) - start))
        for offset in range(start, self.offsets[number]):
            steps = taken(merge, offset, inbox[offset])
            assert sum(len(s.batch) for s in steps if not isinstance(s, float)) <= QUOTA
            self.steps[number] += steps
        self.most_held = max(self.most_held, merge.unscored)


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
    "short ones after another": [(f"s{n // 50}", n % 50) for n in range(COUNT)],
    "jitter": [(f"s{n % 4000}", n // 4000 + n % 4000 * 0.618 % 1) for n in range(COUNT)],
    "wrong clocks": [(f"s{n % 9}", n + {0: 1e8, 1: -1e8}.get(n % 9, 0)) for n in range(COUNT)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stream", STREAMS)
def test_each_series_leaves_in_its_own_order(stream, layout):
    assert not disordered(RouterGroup(STREAMS[stream], LAYOUTS[layout]).run())


@pytest.mark.parametrize("stream", ["few series", "jitter", "wrong clocks"])
def test_partitions_that_were_written_one_by_one_are_merged_by_event_time(stream):
    partitions = LAYOUTS["random"]
    written = np.arange(COUNT) + COUNT * partitions
    assert not disordered(RouterGroup(STREAMS[stream], partitions, written=written).run())


@pytest.mark.parametrize("stream", ["one after another", "short ones after another"])
def test_series_one_after_another_whose_records_bear_their_event_times(stream):
    written = np.array([time for _, time in STREAMS[stream]], float)
    assert not disordered(RouterGroup(STREAMS[stream], LAYOUTS["random"], written=written).run())


def test_what_a_home_holds_is_bounded_by_the_windows():
    group = RouterGroup([("hot", n) for n in range(3 * COUNT)], np.arange(3 * COUNT) % 4)
    assert not disordered(group.run())
    assert WINDOW < group.most_held <= 4 * (WINDOW + PIECE) * 8 / 7


def test_a_series_in_one_partition_keeps_its_order_whatever_its_times():
    events = [(f"s{n % 8}", time) for n, time in enumerate(random.random(COUNT))]
    assert not disordered(RouterGroup(events, LAYOUTS["round robin"]).run())


def test_one_absurd_time_disturbs_no_other_series():
    events = list(STREAMS["few series"])
    events[7000] = ("s0", 1e9)
    assert disordered(RouterGroup(events, LAYOUTS["random"]).run()) <= {"s0"}


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(1, 50))
def test_any_times_at_all_come_out_once(seed, series):
    random, count = np.random.default_rng(seed), 12_000
    times, written = random.integers(100, size=(2, count // 300)).repeat(300, axis=1)
    events = list(zip(map(str, random.integers(series, size=count)), times, strict=True))
    RouterGroup(events, random.integers(3, size=count), seed, written).run()


def test_a_reader_that_dies_when_caught_up_holds_the_others_back():
    def sent(first, now):
        """Each stream ends at the end of its partition, so its share is always the whole."""
        ledger, times = Ledger(LedgerSummary()), first + np.arange(4.0 * BLOCK)
        ledger.add(np.stack([times, times, times * 0 + 1]), 9999, 0, now, BlockSize(BLOCK, np.inf))
        return ledger

    dead, alive = sent(0, now=1.0), sent(10 * BLOCK, now=9.0)
    own = SourceReport(1, 0, alive.held, 9.0, alive.sent.watermark, caught_up=10.0)
    for caught_up, released in [(5.0, 0), (9.5, 3 * BLOCK), (10.0, 4 * BLOCK)]:
        last = SourceReport(0, dead.sent.end, 0, 1.0, dead.sent.watermark, caught_up=caught_up)
        alive.release(Frontier([own, last]), lateness=1)
        assert alive.released.end == released


def packet(source, keys, **columns):
    batch = Batch(keys, np.zeros(len(keys)), np.arange(len(keys), dtype=float), **columns)
    return Packet(np.array([[source, len(keys), 0, len(keys)]]), batch)


def test_the_events_of_a_partition_that_a_new_input_lacks_are_scored():
    merge, reports = Merge(), [SourceReport(0), SourceReport(1, held=1)]
    assert not taken(merge, 0, packet(1, ["a"]).encode())
    assert not taken(merge, 1, Bulletin(reports, "old", 2, QUOTA))
    assert not taken(merge, 2, Bulletin(reports[:1], "old", 1, QUOTA))  # It has missed the growth.
    assert flat(taken(restored(merge), 3, Bulletin(reports[:1], "new", 1, QUOTA))) == [0]


@pytest.mark.parametrize("distinct", [1, 3000])
def test_large_events_go_in_small_packets_with_their_own_labels(distinct):
    labels = [{"pad": str(n % distinct) * 300} for n in range(3000)]
    whole = packet(0, ["a", "b"] * 1500, labels=labels)
    values = list(whole.split(np.arange(3000), 10_000))
    assert max(map(len, values)) <= PACKET_BYTES and (len(values) == 1) == (distinct == 1)
    assert [own for value in values for own in Packet.decode(value).batch.labels] == labels


def test_homes_never_change():
    prints = fingerprints(["cpu", "memory", "disk"])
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
