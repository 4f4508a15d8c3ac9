import lz4.block
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import Detector
from streamer.config.settings import Settings
from streamer.detector import snapshots
from streamer.detector.series.groups import Group
from streamer.errors import StreamerError
from tests.detector import fixture
from tests.detector.streams import START, Store, batch, fleet, kinds, series

KEYS = [f"k{index}" for index in range(300)]


def stored(keys=KEYS, count=40, **keywords):
    detector, store = Detector(model="normal", **keywords), Store()
    detector.feed(fleet(keys, count))
    store.save(detector)
    return detector, store


def plain(sealed):
    return lz4.block.decompress(msgpack.unpackb(sealed)[3])


def test_the_layout_is_that_of_the_current_version():
    content = msgpack.unpackb(fixture.path(snapshots.VERSION).read_bytes())
    assert fixture.layouts() == content["layouts"], (
        "Stored arrays have changed. Raise snapshots.VERSION, teach `load` the old format, and run "
        "python -m tests.detector.fixture"
    )


@pytest.mark.parametrize("version", range(1, snapshots.VERSION + 1))
def test_a_snapshot_of_each_version_loads_and_goes_on(version):
    content = msgpack.unpackb(fixture.path(version).read_bytes())
    restored = snapshots.load(content["head"], content["chunks"]).feed(fixture.events(60, 160))
    undisturbed = fixture.detector().feed(fixture.events(60, 160))
    assert ("resolved", "recovered") in kinds(restored.alerts)
    assert [alert.id for alert in restored.alerts] == [alert.id for alert in undisturbed.alerts]
    # Another processor may round differently.
    np.testing.assert_allclose(restored.scores["p_value"], undisturbed.scores["p_value"], 1e-3)


def test_only_the_chunks_of_changed_series_are_rewritten():
    detector, store = stored()
    assert len(store.chunks) > 5 and store.save(detector)[1:] == ({}, [])
    detector = store.load()
    detector.feed(series("k7", [10], START + 2400))
    snapshot = store.save(detector)
    assert len(snapshot.chunks) == len(snapshot.gone) == 1
    assert len(store.load().points("k7").points) == 41


def test_the_snapshot_before_stays_whole_until_the_head_is_stored():
    detector, store = stored()
    detector.feed(fleet(KEYS, 1, START + 2400))
    unfinished = snapshots.dump(detector).chunks
    store.chunks |= unfinished
    recovered = store.load()
    assert len(recovered.points("k0").points) == 40
    assert store.save(recovered).gone == sorted(unfinished)


def test_a_forgotten_series_leaves_no_trace():
    detector, store = stored(["a", "b"])
    detector.feed(batch("alice", [START], [1234.5], labels=[{"ward": "seven"}]))
    store.save(detector)
    traces = [b"alice", b"seven", np.float64(1234.5).tobytes()]
    assert all(trace in b"".join(map(plain, store.chunks.values())) for trace in traces)
    detector.forget("alice")
    store.save(detector)
    assert not any(trace in b"".join(map(plain, store.chunks.values())) for trace in traces)
    for key in "ab":
        detector.forget(key)
    store.save(detector)
    assert store.chunks == {} and store.load().keys() == []


def test_a_large_window_is_cut_to_fit_a_record():
    detector, store = stored(["a"], 200_000, window=200_000)
    assert len(store.chunks) > 1 and max(map(len, store.chunks.values())) <= 2**19
    np.testing.assert_array_equal(store.load().points("a").points, detector.points("a").points)


def test_unused_room_takes_little_space():
    _, store = stored(count=1)
    assert sum(map(len, store.chunks.values())) < 200 * len(KEYS) and len(store.head) < 1500


def test_any_text_can_be_a_key():
    keys = ["", "\0", "é😀", "\ud800", 'a{b="c"}']
    assert stored(keys)[1].load().keys() == keys


def test_secrets_stay_out():
    settings = Settings(
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_username="me",
        sasl_password="hunter2",
    )
    assert b"hunter2" not in plain(snapshots.dump(Detector(settings)).head)


@given(st.data())
def test_damage_is_refused_by_name(data):
    _, store = stored(["a"], window=10)
    name = data.draw(st.sampled_from(["head", "1.0.0.0"]))
    sealed = bytearray(store.chunks.get(name, store.head))
    place = data.draw(st.integers(0, 24) | st.integers(0, len(sealed) - 1))
    if data.draw(st.booleans()):
        sealed[place] ^= data.draw(st.integers(1, 255))
    else:
        del sealed[place:]
    with pytest.raises(StreamerError, match=name):
        snapshots.load(bytes(sealed) if name == "head" else store.head, {"1.0.0.0": bytes(sealed)})


def test_a_missing_or_foreign_chunk_is_refused():
    _, store = stored(["a"])
    with pytest.raises(StreamerError, match=r"chunk 1\.0\.0\.0 is missing"):
        snapshots.load(store.head, {})
    with pytest.raises(StreamerError, match="fails its checksum"):
        snapshots.load(store.head, stored(["b"])[1].chunks)


def test_a_newer_format_is_refused():
    head = msgpack.packb(["streamer", snapshots.VERSION + 1, {"any": "thing"}])
    with pytest.raises(StreamerError, match=f"format {snapshots.VERSION + 1}, newer"):
        snapshots.load(head, {})


def test_arrays_of_another_layout_are_never_misread(monkeypatch):
    _, store = stored(["a"])
    monkeypatch.setattr(Group, "layout", lambda group: "other")
    with pytest.raises(StreamerError, match="another build"):
        store.load()


def test_a_restored_detector_takes_new_series():
    detector, store = stored()
    for key in KEYS[10:250]:
        detector.forget(key)
    store.save(detector)
    restored = store.load()
    more = fleet([*KEYS, "new"], 40, START + 2400)
    p_values = [each.feed(more).scores["p_value"] for each in (detector, restored)]
    np.testing.assert_array_equal(*p_values)
    assert restored.keys() == detector.keys()
