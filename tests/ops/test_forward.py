"""`streamer forward` between a real broker, a real Alertmanager and a webhook."""

import contextlib
import json
import signal
import time

import msgspec
import pytest

from streamer.bus.client import connection
from streamer.config.fields import build
from streamer.config.forward import ForwardSettings
from streamer.errors import StreamerError
from streamer.forward.alertmanager import Alertmanager
from tests.broker import Broker, free_port
from tests.ops.alerts import opened, resolved
from tests.ops.topics import FreshTopics
from tests.programs import eventually, require
from tests.servers import STREAMER, alertmanager, get, recorder, running, serving


@pytest.fixture
def webhook():
    with recorder() as server:
        yield server


class Rig:
    def __init__(self, topics, folder, webhook):
        self.topics, self.folder, self.webhook = topics, folder, webhook
        self.port, self.metrics_port = free_port(), free_port()
        topics.create(topics.alerts)

    def alertmanager(self, slack=None):
        return alertmanager(self.folder, self.port, self.webhook.url, slack)

    @contextlib.contextmanager
    def forwarder(self, *flags):
        ports = [f"--alertmanager-url=http://127.0.0.1:{self.port}"]
        ports += [f"--forward-metrics-port={self.metrics_port}"]
        log = self.folder / "forward.log"
        with running(*STREAMER, "forward", *self.topics.flags, *ports, *flags, log=log) as process:
            eventually(lambda: self.status("readyz") == 200 or process.poll())
            assert process.poll() is None, log.read_text()
            yield process

    def status(self, path):
        return get(f"http://127.0.0.1:{self.metrics_port}/{path}")[0]

    def publish(self, *alerts, **options):
        records = [(alert.key.encode(), msgspec.json.encode(alert)) for alert in alerts]
        self.topics.send(self.topics.alerts, records, **options)

    def received(self):
        return [
            alert | {"receiver": message["receiver"]}
            for message in self.webhook.messages
            for alert in message["alerts"]
        ]

    def notified(self, status):
        return {each["labels"]["key"]: each for each in self.received() if each["status"] == status}


@pytest.fixture
def rig(topics, tmp_path, webhook):
    return Rig(topics, tmp_path, webhook)


def keys(alerts):
    return {alert["labels"]["key"] for alert in alerts()}


def test_a_page_fires_while_open_and_nothing_else_does(rig):
    now = int(time.time())
    labels = {"team": "payments", "k8s.pod": '<a>\n"é"', "severity": "low"}
    rig.publish(opened("over", now), resolved("over", now), opened("last year", now - 3e7))
    rig.topics.abort(rig.topics.alerts, msgspec.json.encode(opened("aborted", now)))
    graph = "--forward-graph-url=https://graphs.example/d?team={team}&pod={k8s.pod}&key={key}"
    with recorder() as slack, rig.alertmanager(slack.url) as alerts, rig.forwarder(graph):
        rig.topics.send(rig.topics.alerts, [(b"db", b"not an alert"), (b"db", None)])
        rig.publish(opened("minor", now, severity="notice"), opened("backfill", now - 3e7))
        rig.publish(opened("db", now, labels=labels))
        page = eventually(lambda: rig.notified("firing").get("db"))
        assert page["receiver"] == "pages"
        assert (
            page["labels"]["team"] == "payments" and page["labels"]["k8s_pod"] == labels["k8s.pod"]
        )
        at = time.strftime("%H:%M", time.gmtime(now))
        assert page["annotations"]["summary"] == f"db: 99 at {at}, where about 10 is usual"
        link = "https://graphs.example/d?team=payments&pod=%3Ca%3E%0A%22%C3%A9%22&key=db"
        assert page["generatorURL"] == link
        (attachment,) = eventually(lambda: slack.messages)[0]["attachments"]
        assert attachment["title"] == page["annotations"]["summary"]
        assert attachment["text"].endswith(f"is usual <{link.replace('&', '&amp;')}|graph>")
        assert keys(alerts) == {"db"}

        rig.publish(resolved("db", now))
        eventually(lambda: rig.notified("resolved"))
        assert keys(alerts) == set()
        assert [each["labels"]["key"] for each in rig.received()] == ["db", "db"]
        eventually(lambda: slack.messages[-1]["attachments"][0]["title"].startswith("Over: db: 99"))

        rig.publish(opened("<!channel> & *all*", now))
        eventually(lambda: "&lt;!channel&gt; &amp; *all*" in json.dumps(slack.messages))
        assert "<!channel>" not in json.dumps(slack.messages)
    assert "as history, because forward_max_delay" in (rig.folder / "forward.log").read_text()


def test_a_restart_of_the_forwarder_resolves_only_what_was_resolved(rig):
    now, days_ago = time.time(), time.time() - 3 * 86400
    rig.publish(opened("lasts", days_ago), timestamp_ms=int(days_ago * 1000))
    rig.publish(opened("ends", now))
    with rig.alertmanager() as alerts:
        with rig.forwarder() as process:
            eventually(lambda: rig.notified("firing").keys() == {"lasts", "ends"})
            process.terminate()
            assert process.wait() == 0
        rig.publish(resolved("ends", now), opened("begins", now))
        assert keys(alerts) == {"lasts", "ends"}
        with rig.forwarder():
            assert keys(alerts) == {"lasts", "begins"}
            eventually(lambda: rig.notified("resolved").keys() == {"ends"})
    assert [each["labels"]["key"] for each in rig.received()].count("lasts") == 1


def test_a_restarted_alertmanager_is_told_all_again(rig):
    now = time.time()
    rig.publish(opened("lasts", now), opened("ends", now))
    with contextlib.ExitStack() as first:
        first.enter_context(rig.alertmanager())
        with rig.forwarder("--forward-interval=1"):
            first.close()
            rig.publish(resolved("ends", now), opened("begins", now))
            eventually(lambda: rig.status("readyz") == 503)
            assert rig.status("healthz") == 200
            with rig.alertmanager() as alerts:
                eventually(lambda: keys(alerts) == {"lasts", "begins"})
    log = (rig.folder / "forward.log").read_text()
    assert "Cannot reach Alertmanager" in log and "Traceback" not in log


def test_alerts_keep_firing_through_an_outage_of_kafka(tmp_path, webhook):
    require("java", "mvn")
    with Broker(tmp_path / "kafka") as broker:
        rig = Rig(FreshTopics(broker.bootstrap), tmp_path, webhook)
        rig.publish(opened("db", time.time()))
        with rig.alertmanager() as alerts, rig.forwarder("--forward-interval=1"):
            broker.stop(kill=True)
            renewals = set()
            eventually(lambda: renewals.add(alerts()[0]["endsAt"]) or len(renewals) == 3)
            eventually(lambda: rig.status("readyz") == 503)
            assert rig.status("healthz") == 200
            log = tmp_path / "forward.log"
            eventually(lambda: "is away, or refuses the sign-in" in log.read_text())
            broker.start()
            rig.publish(resolved("db", time.time()))
            eventually(lambda: rig.notified("resolved") and rig.status("readyz") == 200)


def test_a_recreated_topic_is_followed_from_its_start(rig):
    now, log = time.time(), rig.folder / "forward.log"
    rig.publish(opened("lasts", now), opened("ends", now), partition=0)
    with rig.alertmanager() as alerts, rig.forwarder() as process:
        with connection.admin(rig.topics.settings) as admin:
            admin.delete_topics([rig.topics.alerts])
        eventually(lambda: "was deleted" in log.read_text() or process.poll())
        rig.topics.create(rig.topics.alerts, partitions=1)
        rig.publish(resolved("ends", now), opened("first", now), opened("second", now))
        eventually(lambda: keys(alerts) == {"lasts", "first", "second"} or process.poll())
        assert process.poll() is None, log.read_text()


def test_notices_a_promotion_the_hold_of_a_new_level_and_a_reload(rig):
    now, config, log = time.time(), rig.folder / "streamer.toml", rig.folder / "forward.log"
    config.write_text("")
    flags = "--forward-notices", f"--config={config}"
    with rig.alertmanager() as alerts, rig.forwarder(*flags) as process:
        rig.publish(opened("db", now, severity="notice"))
        assert eventually(lambda: rig.notified("firing"))["db"]["receiver"] == "notices"
        rig.publish(opened("db", now, opens=False))
        eventually(lambda: [each["labels"]["severity"] for each in alerts()] == ["page"])
        rig.publish(resolved("db", now, reason="rebaselined", old_level=100.0, new_level=65.0))
        summary = "db: the level is 65, and was 100"
        eventually(lambda: [each["annotations"]["summary"] for each in alerts()] == [summary])

        config.write_text("forward_hold = -1")
        process.send_signal(signal.SIGHUP)
        eventually(lambda: "the old one stays. Wrong setting forward_hold" in log.read_text())
        metrics = f"http://127.0.0.1:{rig.metrics_port}/metrics"
        eventually(lambda: 'streamer_config_refused{worker="0"} 1' in get(metrics)[1])
        assert keys(alerts) == {"db"}
        config.write_text("forward_hold = 0.001")
        process.send_signal(signal.SIGHUP)
        eventually(lambda: keys(alerts) == set())


@pytest.mark.parametrize("status", [200, 302, 401])
def test_what_is_not_alertmanager_is_reported_without_the_secret(caplog, status):
    requests = []

    def answer(path, headers, body):
        requests.append((path, headers["Authorization"]))
        return status, "", ("Location", "/elsewhere")

    settings = ForwardSettings(alertmanager_authorization="Bearer hunter2")
    with serving(answer) as url:
        target = Alertmanager(f"{url}/prefix/", settings, "alerts")
        target.sync({}, repeat=True)
    ((path, authorization),) = requests
    assert path.startswith("/prefix/api/v2/alerts?") and authorization == "Bearer hunter2"
    assert not target.in_step and f"answered {status}" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("url", ["localhost:9093", "http://me:hunter2@localhost", "file:///a", ""])
def test_a_wrong_address_is_refused_without_quoting_it(url):
    with pytest.raises(StreamerError, match="alertmanager_url") as caught:
        build(ForwardSettings, {"alertmanager_url": url})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["graphs/{key}", "https://{host}/", "http://a/b c", "http://a/100%"]
)
def test_a_link_that_alertmanager_might_refuse_is_refused_at_the_start(url):
    with pytest.raises(StreamerError, match="forward_graph_url"):
        build(ForwardSettings, {"forward_graph_url": url})
