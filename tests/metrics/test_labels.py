"""Which labels identify a series."""

import json
import uuid

import numpy as np
import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from streamer import Detector
from tests.formats.producers import PRODUCERS, T, decode, otlp_json, prometheus

both_otlp = pytest.mark.parametrize("encode", [MetricsData.SerializeToString, otlp_json])
RANDOM_ID = str(uuid.UUID(int=2**127 + 12345, version=4))


def counter(resource=(), scope=(), point=(), time=T, value=1):
    def attributes(pairs):
        return [{"key": k, "value": {"string_value": v}} for k, v in dict(pairs).items()]

    sample = {"attributes": attributes(point), "time_unix_nano": time * 10**9, "as_int": value}
    data = {"is_monotonic": True, "aggregation_temporality": 2, "data_points": [sample]}
    scoped = {"scope": dict(scope), "metrics": [{"name": "calls", "sum": data}]}
    group = {"resource": {"attributes": attributes(resource)}, "scope_metrics": [scoped]}
    return MetricsData(resource_metrics=[group])


def labels_of(request, encode=MetricsData.SerializeToString, **settings):
    [labels] = decode(encode(request), format="otlp", **settings).batch.labels
    return labels


@both_otlp
def test_the_stall_of_one_scopes_counter_is_seen(encode):
    totals = np.random.default_rng(0).poisson(600, (60, 2)).cumsum(axis=0)
    totals[-1, 1] = totals[-2, 1]
    records = [
        encode(counter(scope={"name": name}, time=T + 60 * minute, value=int(total)))
        for minute, pair in enumerate(totals)
        for name, total in zip(("http", "grpc"), pair, strict=True)
    ]
    [alert] = Detector(model="normal", tests=1e9).feed(decode(*records, format="otlp").batch).alerts
    assert (alert.key, alert.value) == ('calls{otel.scope.name="grpc"}', 0)


@both_otlp
def test_a_scope_has_a_name_a_version_and_attributes(encode):
    scope = {"name": "a", "version": "1", "attributes": [{"key": "k", "value": {"int_value": 2}}]}
    expected = {"otel.scope.name": "a", "otel.scope.version": "1", "otel.scope.k": "2"}
    assert labels_of(counter(scope=scope), encode) == expected


@both_otlp
def test_what_changes_at_a_restart_or_is_huge_identifies_nothing(encode):
    lasting = {"service.name": "cart", "host.name": "w1", "k8s.pod.name": "cart-0"}
    passing = {"process.pid": "7", "process.command_args": "x" * 10**5, "java.flags": "y" * 10**5}
    passing |= {
        "service.instance.id": RANDOM_ID,
        "container.id": "c" * 64,
        "k8s.pod.uid": RANDOM_ID,
    }
    assert labels_of(counter(lasting | passing, point={"process.pid": "7"}), encode) == lasting


@pytest.mark.parametrize(
    "resource",
    [{"service.instance.id": RANDOM_ID}, {"service.instance.id": "b", "host.name": "w1"}],
)
def test_an_id_is_kept_if_it_is_all_that_tells_replicas_apart(resource):
    assert labels_of(counter(resource)) == resource


def test_replicas_with_the_sdks_default_resource_are_writers_of_one_series():
    ids = [str(uuid.UUID(int=2**127 + number, version=4)) for number in (1, 2)]
    requests = [counter({"service.name": "cart", "service.instance.id": each}) for each in ids]
    batch = decode(*(request.SerializeToString() for request in requests), format="otlp").batch
    assert batch.keys == ['calls{service.name="cart"}'] * 2
    assert len(set(batch.authors["identity"].tolist())) == 2


def test_a_points_long_value_is_shortened_and_still_tells_series_apart():
    first, second = (labels_of(counter(point={"q": "x" * 10**5 + end}))["q"] for end in "ab")
    assert first != second and len(first) == 256


def test_an_attribute_that_is_named_is_kept():
    resource = {"host.name": "w1", "process.pid": "7", "service.instance.id": RANDOM_ID}
    named = ("*", "process.pid", "service.instance.id")
    assert labels_of(counter(resource), key_labels=named) == resource


@pytest.mark.parametrize("choice", [{"key_labels": ("h*",)}, {"ignored_labels": ("d?",)}])
@pytest.mark.parametrize("name", [name for name, each in PRODUCERS.items() if "{" in each.key])
def test_labels_can_be_chosen_in_each_format(name, choice):
    producer = PRODUCERS[name]
    batch = decode(producer.write("w1", T, 1.0), **producer.settings, **choice).batch
    assert (batch.keys, batch.labels) == (['cpu_load{host="w1"}'], [{"host": "w1"}])


def test_a_native_events_labels_can_be_chosen_too():
    event = {"key": "cpu", "value": 1, "labels": {"host": "w1", "trace": "x"}}
    batch = decode(event, key_labels=("host",)).batch
    assert (batch.keys, batch.labels) == (['cpu{host="w1"}'], [event["labels"]])


def test_an_ignored_label_may_be_huge_and_a_buckets_bound_is_kept():
    record = prometheus("w1", T, 1) | {"labels": {"le": "1", "job": "a", "note": "x" * 10**5}}
    decoded = decode(json.dumps(record).encode(), format="prometheus", key_labels=("job",))
    assert decoded.batch.keys == ['cpu_load{job="a",le="1"}']
