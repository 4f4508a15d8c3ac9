"""The shipped configuration, checked by the programs that read it. No container is started."""

import re
import subprocess

import pytest
import yaml

from streamer.config.settings import Settings
from streamer.config.sources import load
from tests.programs import require
from tests.servers import ROOT


def output(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_alert_rules_pass_their_tests():
    require("promtool")
    output("promtool", "check", "config", "config/prometheus/prometheus.yml")
    output("promtool", "test", "rules", "config/prometheus/rules_test.yml")
    rules = (ROOT / "config/prometheus/rules.yml").read_text()
    tests = (ROOT / "config/prometheus/rules_test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_accepts_its_file():
    require("docker-compose")
    names = set(output("docker-compose", "config", "--services").split())
    assert names == {
        "kafka",
        "demo",
        "streamer",
        "forward",
        "prometheus",
        "alertmanager",
        "grafana",
    }


def test_each_service_is_pinned_probed_and_on_loopback(services):
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        mounts = [volume.split(":")[0] for volume in service.get("volumes", [])]
        assert all((ROOT / mount).is_dir() for mount in mounts if mount.startswith("."))


@pytest.mark.parametrize("name", ["demo", "streamer", "forward"])
def test_the_commands_in_compose_are_valid(services, name, command, monkeypatch):
    arguments = services[name]["command"]
    for variable, value in services[name]["environment"].items():
        monkeypatch.setenv(variable, value)
    loaded = []
    main = f"streamer.cli.{arguments[0]}.main"
    monkeypatch.setattr(main, lambda parsed: loaded.append(load(Settings, parsed)))
    assert command(*arguments)[0] == 0
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"DOCKER://{loaded[0].bootstrap_servers}" in advertised


def test_prometheus_scrapes_the_default_ports():
    config = yaml.safe_load((ROOT / "config/prometheus/prometheus.yml").read_text())
    targets = [job["static_configs"][0]["targets"][0] for job in config["scrape_configs"]]
    defaults = Settings()
    assert targets == [
        f"streamer:{defaults.metrics_port}",
        f"forward:{defaults.forward_metrics_port}",
    ]
