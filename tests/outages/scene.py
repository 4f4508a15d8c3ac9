"""The whole way from events to a page: a broker, the service, forwarders and Alertmanager."""

import contextlib
import re
import subprocess
from collections import defaultdict

import msgspec

from streamer.bus.client import connection
from streamer.bus.commands.follow import Follower
from tests.broker import free_port
from tests.ops.topics import FreshTopics
from tests.programs import eventually
from tests.servers import STREAMER, alertmanager, get, recorder, running


class OnCallScene(contextlib.ExitStack):
    """Events are sent far faster than they happened, so the forwarders take none for history."""

    def __init__(self, bootstrap, folder, config, *, alert_partitions, workers):
        super().__init__()
        self.topics, self._folder, self._sent = FreshTopics(bootstrap), folder, 0
        self._alert_partitions, self._workers = alert_partitions, workers
        (folder / "streamer.toml").write_text(config)
        self._flags = [*self.topics.flags, f"--config={folder}/streamer.toml"]
        self._port, self._metrics_port = free_port(), free_port()

    def start(self):
        self.topics.create(self.topics.input, partitions=4)
        self.topics.create(self.topics.alerts, partitions=self._alert_partitions)
        self._webhook = self.enter_context(recorder())
        self.firing = self.enter_context(alertmanager(self._folder, self._port, self._webhook.url))
        self._start("run", f"--workers={self._workers}", f"--metrics-port={self._metrics_port}")
        self._producer = connection.producer(self.topics.settings, compression_type="lz4")
        self.callback(self._producer.close)
        eventually(lambda: get(f"http://127.0.0.1:{self._metrics_port}/readyz")[0] == 200, 300)

    def forwarder(self):
        flags = "--forward-max-delay=1e9", "--forward-hold=0", "--forward-metrics-port=0"
        return self._start("forward", f"--alertmanager-url=http://127.0.0.1:{self._port}", *flags)

    def command(self, *arguments):
        command = [*STREAMER, *map(str, arguments), *self._flags]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def send(self, batch):
        """Send each series' events as one record."""
        series = defaultdict(list)
        columns = batch.keys, batch.times.tolist(), batch.values.tolist(), batch.labels
        for key, time, value, labels in zip(*columns, strict=True):
            series[key].append({"timestamp": time, "value": value, "labels": labels})
        for key, events in series.items():
            self._producer.send(self.topics.input, msgspec.json.encode(events), key.encode())
        self._producer.flush()
        self._sent += len(series)

    def scored(self):
        """Whether the service has committed all that was sent."""
        metrics = get(f"http://127.0.0.1:{self._metrics_port}/metrics")[1]
        counts = re.findall(r"^streamer_records_total\S* (\S+)", metrics, re.M)
        return sum(map(float, counts)) >= self._sent

    def alerts(self):
        """All that is on the alerts topic."""
        with Follower(self.topics.settings, float("inf")) as follower:
            while not follower.caught_up:
                yield from follower.poll()

    def groups(self):
        """The notifications that the webhook has had, by outage."""
        groups = defaultdict(list)
        for message in list(self._webhook.messages):
            groups[message["groupLabels"]["outage"]].append(message)
        return groups

    def _start(self, name, *flags):
        log = self._folder / f"{name}.log"
        process = self.enter_context(running(*STREAMER, name, *self._flags, *flags, log=log))
        self.callback(process.wait)
        self.callback(process.terminate)  # A supervisor must stop its workers.
        return process


def summaries(messages):
    """What the alerts in the last of a group's notifications say of their outage."""
    return {alert["annotations"]["outage_summary"] for alert in messages[-1]["alerts"]}


def hosts(alerts):
    return {alert["labels"]["host"] for alert in alerts}
