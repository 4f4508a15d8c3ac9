"""Real Prometheus, Alertmanager and streamer processes on loopback, and small HTTP servers."""

import contextlib
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import yaml

from tests.broker import free_port
from tests.programs import eventually, require

ROOT = Path(__file__).parent.parent
STREAMER = (sys.executable, "-m", "streamer")


def get(url):
    """The status and text, or 0 if nothing listens yet."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


@contextlib.contextmanager
def running(*command, log, **options):
    """A process that is killed when the block ends, unless it has ended by then."""
    with Path(log).open("ab") as output:
        options = {"stdout": output, "stderr": output} | options
        with subprocess.Popen(list(map(str, command)), **options) as process:
            try:
                yield process
            finally:
                process.kill()


@contextlib.contextmanager
def serving(answer, tls=None):
    """Yields the URL of a server that replies with `answer(path, headers, body)`.

    That returns a status, a document for JSON and perhaps headers, or None to hang up.
    """

    class AnsweringHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := answer(self.path, self.headers, body):
                status, document, *headers = reply
                self.send_response(status)
                for name, value in headers:
                    self.send_header(name, value)
                self.end_headers()
                with contextlib.suppress(OSError):  # The client may have given up.
                    self.wfile.write(json.dumps(document).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), AnsweringHandler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def prometheus(folder, *ports):
    """Runs on the shipped config, scraping the service and then the forwarder at these ports.

    Yields `query(expression)`.
    """
    require("prometheus")
    shipped = ROOT / "config/prometheus"
    config = yaml.safe_load((shipped / "prometheus.yml").read_text())
    jobs = [
        job | {"static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        for job, port in zip(config["scrape_configs"], ports, strict=False)
    ]
    config |= {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(shipped / name) for name in config["rule_files"]],
        "alerting": {},
        "scrape_configs": jobs,
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(**parameters):
        status, text = get(f"http://{address}/api/v1/query?{urlencode(parameters)}")
        assert status == 200, text
        return [
            (each["metric"], float(each["value"][1])) for each in json.loads(text)["data"]["result"]
        ]

    def query(expression):
        # A scrape fails if it takes longer than the interval, and then all of its series vanish
        # until the next one. So ask about the moment of a scrape that has succeeded.
        up = f'up{{job="{jobs[0]["job_name"]}"}}'
        ((_, moment),) = eventually(lambda: ask(query=f"timestamp({up}) and {up} == 1"))
        return ask(query=expression, time=moment)

    with running(
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        f"--web.listen-address={address}",
        log=folder / "prometheus.log",
    ):
        eventually(lambda: get(f"http://{address}/-/ready")[0] == 200)
        yield query


@contextlib.contextmanager
def alertmanager(folder, port, webhook=None, slack=None):
    """Runs on the shipped routes, each receiver posting to `webhook`. Yields `alerts()`.

    Pages also go through the shipped Slack receiver to the address `slack`.
    """
    require("prometheus-alertmanager")
    shipped = ROOT / "config/alertmanager"
    config = yaml.safe_load((shipped / "alertmanager.yml").read_text())
    config["templates"] = [str(shipped / name) for name in config["templates"]]
    config["route"] |= {"group_wait": "100ms", "group_interval": "200ms"}
    receivers = {receiver["name"]: receiver for receiver in config["receivers"]}
    config["receivers"] = [receivers["pages"], receivers["notices"]]
    for receiver in config["receivers"] if webhook else ():
        receiver["webhook_configs"] = [
            receivers["webhook"]["webhook_configs"][0] | {"url": webhook}
        ]
    if slack:
        (folder / "slack-url").write_text(slack)
        address = {"api_url_file": str(folder / "slack-url")}
        receivers["pages"]["slack_configs"] = [receivers["slack"]["slack_configs"][0] | address]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    url = f"http://127.0.0.1:{port}"
    with running(
        "prometheus-alertmanager",
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
        log=folder / "alertmanager.log",
    ):
        eventually(lambda: get(f"{url}/-/ready")[0] == 200)
        yield lambda: json.loads(get(f"{url}/api/v2/alerts")[1])


@contextlib.contextmanager
def recorder():
    """A webhook at `url`, which keeps what is posted to it in `messages`."""
    messages = []

    def answer(path, headers, body):
        messages.append(json.loads(body))
        return 200, {"ok": True}, ("Content-Type", "application/json")  # Slack says the same.

    with serving(answer) as url:
        yield SimpleNamespace(url=url, messages=messages)
