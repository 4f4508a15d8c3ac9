"""One real service with two workers, as Prometheus and downstream consumers see it."""

import json
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest

from tests.broker import free_port, java
from tests.ops.topics import FreshTopics
from tests.programs import eventually, require
from tests.servers import ROOT, STREAMER, alertmanager, get, prometheus, running

ESCAPED = r'shop.disk{path="C:\\"}'  # which a query must quote
SERIES = [f"shop.{number}" for number in range(7)] + [ESCAPED]
STEPS, SPIKE = 200, 100
DASHBOARD = json.loads((ROOT / "config/grafana/dashboards/streamer.json").read_text())


def queries_of(job):
    targets = [each for panel in DASHBOARD["panels"] for each in panel.get("targets", [])]
    return [each["expr"] for each in targets if f'job="{job}"' in each["expr"]]


def events(first, steps, start):
    noise = np.random.default_rng(first).normal(10, 1, (steps, len(SERIES)))
    return [
        {
            "key": key,
            "timestamp": start + step,
            "value": 99 if (step, key) == (SPIKE, "shop.0") else value,
            "labels": {"team": "shop"},
        }
        for step, row in enumerate(noise.tolist(), first)
        for key, value in zip(SERIES, row, strict=True)
    ]


@pytest.fixture(scope="module")
def service(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    topics, port = FreshTopics(kafka.bootstrap), free_port()
    topics.create(topics.input)
    topics.create(topics.alerts, partitions=1)
    topics.abort(topics.alerts, b"aborted")
    config = folder / "streamer.toml"
    config.write_text('rules = [{match = "debug", ignore = true}]')
    flags = [f"--config={config}", f"--metrics-port={port}", "--workers=2", "--watch=shop.*"]
    flags += ["--model=normal", "--min-silence=3600"]
    start, sent = time.time() - 2 * STEPS, []

    def send(steps):
        new = events(len(sent) // len(SERIES), steps, start)
        sent.extend(new)
        records = [(each["key"].encode(), json.dumps(each).encode()) for each in new]
        topics.send(topics.input, [*records, (b"x", b"garbage"), (b"debug", b'{"value": 1}')])
        eventually(lambda: query("sum(streamer_events_total)") == [({}, len(sent))])

    with (
        running(*STREAMER, "run", *topics.flags, *flags, log=folder / "run.log") as process,
        prometheus(folder, port, forward_port := free_port()) as query,
    ):
        # Until both have joined, one worker holds both partitions.
        eventually(lambda: len(query("count by (worker) (streamer_series)")) == 2, 300)
        send(STEPS)
        yield SimpleNamespace(
            topics=topics, query=query, send=send, sent=sent, port=port, forward_port=forward_port
        )
        process.terminate()
        assert process.wait() == 0, (folder / "run.log").read_text()


@pytest.fixture(scope="module")
def alerts(service):
    """As kcat reads them."""
    require("kcat")
    server, topic = service.topics.settings.bootstrap_servers, service.topics.alerts
    command = ["kcat", "-Cqe", "-b", server, "-t", topic, "-X", "isolation.level=read_committed"]
    published = service.query("sum(streamer_alerts_total)")[0][1]

    def read():
        lines = subprocess.check_output(command).splitlines()
        return len(lines) >= published and [json.loads(line) for line in lines]

    return eventually(read)


def test_kcat_reads_the_incident(alerts):
    spike, end = [alert for alert in alerts if alert["key"] == "shop.0"]
    assert (spike["value"], spike["opens"], spike["severity"]) == (99, True, "page")
    assert (end["reason"], end["incident"]) == ("recovered", spike["incident"])


def test_apaches_console_consumer_reads_the_same(service, alerts):
    require("java", "mvn")
    command = java(
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
        *("--bootstrap-server", service.topics.settings.bootstrap_servers),
        *("--topic", service.topics.alerts, "--from-beginning", "--max-messages", len(alerts)),
        *("--isolation-level", "read_committed", "--timeout-ms", 90_000),
    )
    lines = subprocess.check_output(command).splitlines()
    assert [json.loads(line) for line in lines if line.startswith(b"{")] == alerts


def test_the_example_consumer(service, alerts, tmp_path):
    topics, log = service.topics, tmp_path / "log"
    arguments = topics.settings.bootstrap_servers, topics.alerts, f"{topics.group}-example"
    with running(sys.executable, ROOT / "examples/consumer.py", *arguments, log=log):
        eventually(lambda: "shop.0 recovered" in log.read_text())
    assert f"{alerts[0]['timestamp']} shop.0 is 99\n" in log.read_text()


def test_real_records_fit_the_schemas_and_wrong_ones_do_not(service, alerts, command):
    for side, records, wrong in [
        ("input", [service.sent[0], service.sent[:20]], service.sent[0] | {"value": "high"}),
        ("output", alerts, alerts[0] | {"kind": "other"}),
    ]:
        schema = json.loads(command("schema", side)[1])
        for record in records:
            jsonschema.validate(record, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


def test_prometheus_has_the_counts_of_both_workers(service, alerts):
    def total(expression):
        return sum(value for _, value in service.query(expression))

    assert [value > 0 for _, value in service.query("streamer_events_total")] == [True, True]
    assert total("streamer_flags_total") == sum(alert["flagged"] for alert in alerts)
    assert total("streamer_alerts_total") == len(alerts)
    eventually(lambda: total('streamer_series{state="ready"}') == len(SERIES))
    eventually(lambda: total("streamer_rejects_total") == total("streamer_skips_total") > 0)
    eventually(lambda: service.query("sum(streamer_lag)") == [({}, 0)])
    assert 0 < total("streamer_expected_false_pages_per_day") <= 1.001
    for path in ("healthz", "readyz"):
        assert get(f"http://127.0.0.1:{service.port}/{path}")[0] == 200


def test_the_metrics_pass_promtools_lint(service):
    require("promtool")
    text = get(f"http://127.0.0.1:{service.port}/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_every_query_of_the_dashboard_returns_data(service, alerts):
    service.send(5)  # a rate needs a rise between two scrapes
    variable = DASHBOARD["templating"]["list"][1]["query"]
    watched, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable).groups()
    eventually(lambda: sorted(labels[label] for labels, _ in service.query(watched)) == SERIES)
    queries = queries_of("streamer")
    assert len(queries) > 20
    for query in queries:
        filled = query.replace("$__rate_interval", "5m").replace("${key:raw}", ESCAPED)
        results = service.query(filled)
        assert results and all(np.isfinite(value) for _, value in results), query


def test_the_rules_use_metrics_that_exist(service):
    names = set(re.findall(r"streamer_\w+", (ROOT / "config/prometheus/rules.yml").read_text()))
    assert names and [name for name in names if not service.query(name)] == []


def test_the_manual_lists_every_metric(service):
    text = get(f"http://127.0.0.1:{service.port}/metrics")[1]
    manual = (ROOT / "docs/deploy/operations.md").read_text()
    names = re.findall(r"# TYPE streamer_(\w+)", text)
    assert names and [name for name in names if f"`{name}`" not in manual] == []


def test_a_fault_reaches_alertmanager_and_the_dashboard(service, alerts, tmp_path):
    port, topics = free_port(), service.topics
    flags = [f"--alertmanager-url=http://127.0.0.1:{port}", "--forward-export-summaries"]
    flags += [f"--forward-metrics-port={service.forward_port}"]
    fault = {"value": -99, "labels": {"team": "shop"}}
    with (
        alertmanager(tmp_path, port) as firing,
        running(*STREAMER, "forward", *topics.flags, *flags, log=tmp_path / "log"),
    ):
        topics.send(topics.input, [(b"shop.1", json.dumps(fault).encode())])
        (alert,) = eventually(firing)
        table, *counts = queries_of("streamer-forward")
        row = {"outage": alert["labels"]["outage"], "summary": alert["annotations"]["summary"]}
        assert eventually(lambda: service.query(table)) == [(row, 1)]
        eventually(lambda: [n for each in counts for _, n in service.query(each)] == [1, 1, 0])
    assert alert["labels"].items() >= {"key": "shop.1", "team": "shop", "severity": "page"}.items()
