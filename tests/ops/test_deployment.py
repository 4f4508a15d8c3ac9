"""The shipped configuration, checked by the programs that read it. No container is started."""

import re
import shutil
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


@pytest.fixture
def settings_of(command, monkeypatch):
    """The settings that a container's arguments and variables give. The command is not run."""

    def parse(arguments, variables):
        loaded, main = [], f"streamer.cli.{arguments[0]}.main"
        with monkeypatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(variable, value)
            patch.setattr(main, lambda parsed: loaded.append(load(Settings, parsed)))
            assert command(*arguments)[0] == 0
        return loaded[0]

    return parse


@pytest.mark.parametrize("name", ["demo", "streamer", "forward"])
def test_the_commands_in_compose_are_valid(services, name, settings_of):
    settings = settings_of(services[name]["command"], services[name]["environment"])
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"DOCKER://{settings.bootstrap_servers}" in advertised


def test_prometheus_scrapes_the_default_ports():
    config = yaml.safe_load((ROOT / "config/prometheus/prometheus.yml").read_text())
    targets = [job["static_configs"][0]["targets"][0] for job in config["scrape_configs"]]
    defaults = Settings()
    assert targets == [
        f"streamer:{defaults.metrics_port}",
        f"forward:{defaults.forward_metrics_port}",
    ]


def built(folder):
    """The objects that kustomize makes, by their kind."""
    require("kustomize")
    objects = {}
    for each in yaml.safe_load_all(output("kustomize", "build", folder)):
        objects.setdefault(each["kind"], []).append(each)
    return objects


def test_the_kubernetes_base_fits_the_program(settings_of, tmp_path):
    objects = built("config/kubernetes")
    (config,) = objects["ConfigMap"]
    (tmp_path / "streamer.toml").write_text(config["data"]["streamer.toml"])
    found = {}
    for deployment, service in zip(objects["Deployment"], objects["Service"], strict=True):
        template = deployment["spec"]["template"]
        assert service["spec"]["selector"] == template["metadata"]["labels"]
        pod = template["spec"]
        (container,) = pod["containers"]
        assert pod["volumes"][0]["configMap"]["name"] == config["metadata"]["name"]
        assert f"USER {pod['securityContext']['runAsUser']}" in (ROOT / "Dockerfile").read_text()
        assert container["securityContext"]["readOnlyRootFilesystem"]
        (port,), (mount,) = container["ports"], container["volumeMounts"]
        for probe, path in {
            "startup": "healthz",
            "liveness": "healthz",
            "readiness": "readyz",
        }.items():
            assert container[f"{probe}Probe"]["httpGet"] == {
                "path": f"/{path}",
                "port": port["name"],
            }
        arguments = [word.replace(mount["mountPath"], str(tmp_path)) for word in container["args"]]
        variables = {each["name"]: each["value"] for each in container.get("env", [])}
        found[arguments[0]] = (
            settings_of(arguments, variables),
            pod,
            container,
            port["containerPort"],
        )
    settings, _, _, port = found["forward"]
    assert port == settings.forward_metrics_port and settings.bootstrap_servers == "kafka:9092"
    settings, pod, container, port = found["run"]
    assert port == settings.metrics_port
    assert pod["terminationGracePeriodSeconds"] > settings.transaction_timeout
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    assert settings.workers * settings.max_memory * 10**6 < limit


def test_the_overlay_in_the_manual_builds(tmp_path):
    page = (ROOT / "docs/deploy/kubernetes.md").read_text()
    shutil.copytree(ROOT / "config/kubernetes", tmp_path / "kubernetes")
    (folder := tmp_path / "production").mkdir()
    (folder / "kustomization.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (folder / "streamer.toml").write_text('input_topic = "orders"')
    objects = built(folder)
    assert [each["data"] for each in objects["ConfigMap"]] == [
        {"streamer.toml": 'input_topic = "orders"'}
    ]
    specs = [each["spec"] for each in objects["Deployment"]]
    assert [spec["replicas"] for spec in specs] == [2, 1]
    images = {spec["template"]["spec"]["containers"][0]["image"] for spec in specs}
    assert images == {"images.example.com/streamer:0.1.0"}
