"""The commands of docs/getting-started.md lead to an alert, on a real broker."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.broker import free_port
from tests.ops.topics import FreshTopics
from tests.programs import eventually, require
from tests.servers import ROOT, get, running


def test_from_a_topic_to_a_first_alert(kafka, tmp_path):
    require("kcat")
    topics, port = FreshTopics(kafka.bootstrap), free_port()
    page = (ROOT / "docs/getting-started.md").read_text().replace("localhost:9092", kafka.bootstrap)
    page = page.replace('"requests"', f'"{topics.input}"').replace('"alerts"', f'"{topics.alerts}"')
    page = page.replace("-t requests", f"-t {topics.input}")

    def blocks(language):
        return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)

    (tmp_path / "streamer.toml").write_text(*blocks("toml"))
    topics.create(topics.input)
    topics.send(topics.input, [(b"web1", blocks("json")[0].encode())])
    variables = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "STREAMER_GROUP": topics.group,
        "STREAMER_METRICS_PORT": str(port),
    }
    options = {"cwd": tmp_path, "env": os.environ | variables}

    def shell(script):
        return subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], **options)

    _, check, backtest, run, send, tail = blocks("console")
    assert b"web1" in shell(check)
    shell(backtest)
    assert (tmp_path / "requests.html").exists()
    with running(*shlex.split(run), log=tmp_path / "log", **options):
        eventually(lambda: get(f"http://127.0.0.1:{port}/readyz")[0] == 200)
        shell(send)
        printed = eventually(lambda: shell(f"{tail.strip()} --no-follow --json"))
    alert = json.loads(printed.splitlines()[0])
    assert (alert["key"], alert["value"], alert["flagged"]) == ("trial", 400, True)
