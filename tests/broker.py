"""Apache Kafka on loopback, as one node or several. `python -m tests.broker` runs one node."""

import argparse
import base64
import contextlib
import fcntl
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from platformdirs import user_cache_path

VERSION = "4.4.0"
BROKER_JARS = (
    f"org.apache.kafka:kafka_2.13:{VERSION}",
    f"org.apache.kafka:kafka-tools:{VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",
)
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamer</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = """<dependency>
  <groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
</dependency>"""
# The optimising compiler and a parallel collector would take the cores from the code under test.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # Tests wait for each of these.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    # Tests send events from any year, and nothing may expire under them.
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
}
REPLICATION = (
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
)
# Linux never hands out these ports by itself, to a client or to a server that asks for port 0.
PORTS = range(20_000, 32_000)
_claims = []


def free_port():
    """A port that stays free for the caller, even while its server is not running.

    Holding the UDP port of the same number tells other test processes that it is taken.
    """
    for port in random.SystemRandom().sample(PORTS, 100):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise RuntimeError(f"Found no free port in {PORTS}.")


def libraries(name="kafka", jars=BROKER_JARS):
    """The folder of these jars and all that they need, which Maven fetches once."""
    cached = user_cache_path("streamer-tests", ensure_exists=True) / f"{name}-{VERSION}"
    with (cached.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Workers start together, and one fetches for all.
        if not cached.exists():
            _fetch(cached, jars)
    return cached


def _fetch(cached, jars):
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        wanted = "".join(DEPENDENCY.format(*jar.split(":")) for jar in jars)
        Path(folder, "pom.xml").write_text(POM.format(wanted))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        options = ["-B", "-q", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        subprocess.run(["mvn", *options, goal], cwd=folder, check=True)
        Path(folder, "jars").rename(cached)


def java(main, *arguments, flags=QUICK_START, plugins=()):
    """The command that runs one of Kafka's classes."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    path = ":".join([f"{libraries()}/*", *map(str, plugins)])
    return ["java", "-Xmx1g", *flags, quiet, "-cp", path, main, *map(str, arguments)]


class Broker:
    """A broker that keeps its data in `folder`, and its ports across restarts.

    `listeners` maps the names of further listeners to their security protocols, and `properties`
    adds to its configuration. For a benchmark, `flags=()` gives the JVM its usual settings. It
    also loads the Java classes that are in its folder.
    """

    def __init__(self, folder, *, port=None, listeners=None, properties=None, flags=QUICK_START):
        self.folder, self.flags, self.process = Path(folder), flags, None
        self.cluster_id = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.ports = {name: free_port() for name in protocols}
        self.ports["PLAINTEXT"] = port or self.ports["PLAINTEXT"]
        self.bootstrap = self.address("PLAINTEXT")
        self.properties = SINGLE_NODE | {
            "log.dirs": self.folder / "data",
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "listeners": ",".join(f"{name}://{self.address(name)}" for name in protocols),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            **(properties or {}),
        }

    def address(self, listener):
        return f"127.0.0.1:{self.ports[listener]}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        config, log = self.folder / "server.properties", self.folder / "broker.log"
        config.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        with log.open("ab") as output:
            streams = {"stdout": output, "stderr": output}
            if not (self.folder / "data").exists():
                options = "format", "-t", self.cluster_id, "-c", config
                command = java("kafka.tools.StorageTool", *options, plugins=[self.folder])
                subprocess.run(command, check=True, **streams)
            command = java("kafka.Kafka", config, flags=self.flags, plugins=[self.folder])
            self.process = subprocess.Popen(command, **streams)
        deadline = time.monotonic() + 180
        while not self._listening():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(kill=True)
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)
        return self

    def stop(self, *, kill=False):
        self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        self.process.wait()

    def restart(self, *, kill=False):
        self.stop(kill=kill)
        self.start()

    def _listening(self):
        # Kafka opens its ports as the last step of starting.
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["PLAINTEXT"])) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(kill=True)


class Brokers:
    """Three brokers that replicate every topic. The first `voters` of them are controllers too."""

    def __init__(self, folder, *, voters=3, properties=None):
        replicated = dict.fromkeys(REPLICATION, 3) | (properties or {})
        self.nodes = {n: Broker(Path(folder, str(n)), properties=replicated) for n in (1, 2, 3)}
        quorum = [f"{n}@{self.nodes[n].address('CONTROLLER')}" for n in range(1, voters + 1)]
        for number, node in self.nodes.items():
            node.cluster_id = self.nodes[1].cluster_id
            node.properties |= {"node.id": number, "controller.quorum.voters": ",".join(quorum)}
            if number > voters:
                listener = f"PLAINTEXT://{node.bootstrap}"
                node.properties |= {"process.roles": "broker", "listeners": listener}
        self.bootstrap = ",".join(node.bootstrap for node in self.nodes.values())

    def start(self, *numbers):
        """Together, since controllers wait for each other."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(Broker.start, [self.nodes[n] for n in numbers or self.nodes]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            if node.process:
                node.stop(kill=True)


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback, until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092, help="0 picks a free one.")
    port = parser.parse_args().port
    if not (shutil.which("java") and shutil.which("mvn")):
        sys.exit("Install Java 17 or later, and Maven.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kafka-") as folder,
        Broker(folder, port=port) as broker,
    ):
        print(f"Kafka {VERSION} is listening on {broker.bootstrap}", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    main()
