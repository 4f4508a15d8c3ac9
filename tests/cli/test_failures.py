"""What the command line does when its surroundings fail it."""

import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from streamer.cli import main
from streamer.cli.signals import Interrupt

STREAMER = [sys.executable, "-m", "streamer"]
SCORE = ["score", "-", "--model", "normal", "--publish", "all"]
ROWS = "timestamp,value\n1767225600,1\n1767225660,2\n"


def redirected(arguments, redirection):
    command = ["bash", "-c", f'"$@" {redirection}', "bash", *STREAMER, *arguments]
    result = subprocess.run(command, input=ROWS, capture_output=True, text=True)
    errors = [line for line in result.stderr.splitlines() if "Compiling" not in line]
    return result.returncode, errors


@pytest.mark.parametrize(
    ("arguments", "redirection", "message"),
    [
        (SCORE, "> /dev/full", "Cannot write the output: the disk is full"),
        (["--version"], "> /dev/full", "Cannot write the output: the disk is full"),
        (["schema", "input"], ">&-", "Cannot write the output: standard output is closed"),
        (SCORE, "<&-", "Cannot read standard input"),
    ],
)
def test_a_stream_that_fails_gets_one_line(arguments, redirection, message):
    status, (line,) = redirected(arguments, redirection)
    assert status == 1
    assert line.startswith(f"streamer: {message}")


def test_a_reader_that_has_left_is_no_fault():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*STREAMER, "--version"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_ctrl_c_on_a_pipe_still_writes_the_report(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*STREAMER, *SCORE, "--report", tmp_path / "out.html"],
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        process.stdin.write(ROWS + "1767225720,3")  # The unfinished row must not be scored.
        process.stdin.flush()
        assert process.stdout.readline() and process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        errors = process.stderr.read()
    assert "2 events" in errors and "Traceback" not in errors
    assert "<html" in (tmp_path / "out.html").read_text()


def test_the_first_ctrl_c_lets_work_finish_and_the_second_does_not():
    previous, done = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with Interrupt() as interrupt:
        for item in interrupt.until(iter(range(3))):
            signal.raise_signal(signal.SIGINT)
            done.append(item)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)
    assert done == [0]


def printed(monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", ["streamer", *arguments])
    with pytest.raises(SystemExit) as exit:
        main()
    return exit.value.code, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("run --sasl-password hunter2", "STREAMER_SASL_PASSWORD"),
        ("check --sasl-password=hunter2", "--sasl-password-file"),
        ("--sasl_password hunter2 run", "STREAMER_SASL_PASSWORD"),
        ("tail --ssl-key-password hunter2", "STREAMER_SSL_KEY_PASSWORD"),
        (
            "forward --alertmanager-authorization Bearer hunter2",
            "--alertmanager-authorization-file",
        ),
        ("run --password hunter2", "unrecognized argument: --password"),
        ("run --sasl-pasword=hunter2", "unrecognized argument: --sasl-pasword"),
    ],
)
def test_a_refused_secret_is_not_echoed(monkeypatch, capsys, words, cure):
    status, text = printed(monkeypatch, capsys, *words.split())
    assert status == 2
    assert cure in text and "hunter2" not in text


def test_the_version_is_the_projects(monkeypatch, capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert printed(monkeypatch, capsys, "--version") == (0, f"streamer {project['version']}\n")
