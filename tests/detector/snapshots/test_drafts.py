"""A snapshot that is written while the detector goes on stands exactly at its last step."""

import mmap
from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer import Detector
from streamer.detector import Mute, lessons, snapshots
from streamer.detector.scoring import growth
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots.contents import JOURNAL
from streamer.detector.table.arrays import raw
from streamer.errors import StreamerError
from tests.detector.streams import START, Store, batch, fleet, series
from tests.detector.test_invariance import create, script

KEYS = [f"k{index}" for index in range(300)]


def models(detector):
    """The bytes of each series' model."""
    table, found = detector.table, {}
    for key, slot in table.slots.items():
        pool, row = table.model_of(slot)
        found[key] = [array[row : row + 1].tobytes() for array in pool.arrays.values()]
    return found, detector.keys(), detector.census()


def drafted(detector, store, between):
    """Write one block at a time, and call `between` after each."""
    draft = snapshots.Draft(detector)
    while not draft.advance(1):
        store.chunks |= draft.set_aside()
        between()
    store.keep(draft.finish())


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), max_series=st.sampled_from([12, 40]))
def test_whatever_happens_between_the_steps_is_stored(seed, max_series):
    detector, store, random = create(max_series=max_series), Store(), Random(seed)
    steps = script(seed, 500, (20_000, 40_000, None))[::-1]
    teacher = create()
    teacher.feed(fleet(["cpu", "taught"], 30))
    rare = [
        lambda: detector.reconfigure(alpha=random.choice([0.01, 0.05])),
        lambda: detector.reconfigure(window=random.choice([20, 25])),
        lambda: detector.mute(Mute("mem", START, START + random.uniform(1, 900), 0.0)),
        lambda: lessons.adopt(detector, lessons.lesson(teacher, ["cpu", "taught"]), replace=True),
        lambda: detector.feed(fleet([f"{random.random()}_percent"], 2)),
    ]

    def go_on():
        if random.random() < 0.15 and steps:
            random.choice(rare)()
        for _ in range(min(random.randrange(12), len(steps))):
            action, argument = steps.pop()
            if action == "event":
                detector.feed(batch(*([column] for column in argument)))
            else:
                getattr(detector, action)(argument)

    def go_on_and_crash():
        go_on()
        if store.head and random.random() < 0.1:
            assert models(store.load()) == before

    with patch.multiple(snapshots.writing, BLOCK_BYTES=2048, CHUNK_BYTES=1000):
        while steps:
            go_on()
            drafted(detector, store, go_on_and_crash)
            before, restored = models(detector), store.load()
            assert models(restored) == before
            assert set(store.chunks) == set(snapshots.Loader(store.head).wanted)
            detector = random.choice([detector, restored])


@pytest.fixture
def journalled():
    """The default model, with a fault that begins after the first of its rows were written."""
    detector, store, minutes = Detector(), Store(), iter(range(60, 1000))
    detector.feed(fleet(KEYS[:60], 60))

    def go_on():
        events = fleet(KEYS[:60], 1, START + 60 * (minute := next(minutes)), seed=minute)
        events.values[0] = 1000
        detector.feed(events)

    drafted(detector, store, go_on)
    assert any(JOURNAL in name for name in store.chunks)
    return detector, store


def test_chunks_may_come_in_any_order_and_twice(journalled):
    detector, store = journalled
    loader, chunks = snapshots.Loader(store.head), list(store.chunks.items()) * 2
    chunks += [(name, b"damaged") for name in store.chunks]
    Random(0).shuffle(chunks)
    for name, chunk in chunks:
        loader.take(name, chunk)
    list(loader.finish(set(store.chunks)))
    assert models(loader.detector) == models(detector)


def test_a_lost_part_of_the_journal_is_noticed(journalled):
    _, store = journalled
    del store.chunks[name := max(name for name in store.chunks if JOURNAL in name)]
    with pytest.raises(StreamerError, match=f"{name} is missing"):
        store.load()


def test_the_next_snapshot_folds_the_journal_in(journalled):
    detector, store = journalled
    store.save(store.load())
    assert not any(JOURNAL in name for name in store.chunks)
    assert models(store.load()) == models(detector)


def test_a_release_that_judges_the_journal_otherwise_has_the_same_incidents(journalled):
    detector, store = journalled
    score = Pool.score

    def judge_otherwise(pool, rows, times, values):
        return score(pool, rows, times, np.where(rows == 0, 10, 1000.0))

    with patch.object(Pool, "score", judge_otherwise):
        restored = store.load()
    ended = [[a for key in KEYS[:60] for a in d.forget(key).alerts] for d in (detector, restored)]
    assert [a.incident for a in ended[0]] == [a.incident for a in ended[1]]
    assert ended[0][0].key == "k0"


def test_a_large_pool_grows_in_place_unless_it_is_in_use():
    pool = Pool(Detector(model="normal").settings)
    pool.reserve(rows := 2 * growth.MAPPED_BYTES // pool.row_bytes)
    largest = max(pool.arrays, key=lambda name: pool.arrays[name].nbytes)
    pool.score(np.arange(rows), np.zeros(rows), np.arange(rows) + 1.0)
    memory, expected = pool.arrays[largest].base.obj, pool.arrays[largest].copy()
    pool.reserve(4 * rows)
    assert isinstance(memory, mmap.mmap) and pool.arrays[largest].base.obj is memory
    in_use = pool.arrays[largest]
    pool.reserve(16 * rows)
    for array in (in_use, pool.arrays[largest]):
        assert (array[:rows] == expected).all() and not array[rows:].any()
    assert pool.tracks["count"].sum() == rows


def test_new_settings_that_leave_the_models_alone_copy_none():
    detector = Detector(model="normal")
    detector.feed(fleet(KEYS, 40))
    before, tracks = models(detector)[0], detector.table.groups[0].pool.tracks
    detector.reconfigure(alpha=0.01, rules=[{"match": "k17", "direction": "up"}])
    assert models(detector)[0] == before
    assert detector.table.model_of(detector.table.slots["k0"])[0].tracks is tracks
    assert not raw(tracks)[17].tobytes().strip(b"\0")
    detector.feed(series("new", [1, 2, 3]))
    assert detector.points("new").points[:, 0].tolist() == [1, 2, 3]
