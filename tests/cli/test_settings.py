"""Where settings come from, and how wrong ones are refused."""

import argparse
from pathlib import Path

import pytest

from streamer.config.settings import ForwarderSettings, RunSettings, ScoreSettings, Settings
from streamer.config.sources import add_flags, load
from streamer.errors import StreamerError


@pytest.fixture
def settings(tmp_path):
    def read(text, *flags):
        (tmp_path / "streamer.toml").write_bytes(text.encode())
        parser = argparse.ArgumentParser()
        parser.add_argument("--config", type=Path)
        add_flags(parser, Settings, "settings")
        return load(Settings, parser.parse_args(["--config", f"{tmp_path}/streamer.toml", *flags]))

    return read


def test_flags_override_variables_which_override_the_file(settings, monkeypatch):
    monkeypatch.setenv("STREAMER_WINDOW", "200")
    monkeypatch.setenv("STREAMER_TESTS", "20")
    given = settings("alpha = 0.1\nwindow = 100\ntests = 10", "--tests", "3e1", "--features=a, b")
    assert (given.alpha, given.window, given.tests, given.features) == (0.1, 200, 30, ("a", "b"))


@pytest.mark.parametrize("flag", ["--range=-40,125", "--range=[-40, 125]"])
def test_a_range_as_a_flag(settings, flag):
    assert settings("", flag).range == (-40, 125)


def test_a_file_saved_on_windows(settings):
    assert settings('\ufeffinput-topic = "metrics"\r\n').input_topic == "metrics"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("windwo = 5", "Did you mean 'window'"),
        ("alpha = 2", "alpha = 2"),
        ('model = "kdee"', "One of auto, kde"),
        ('timezone = "Paris"', "IANA"),
        ("model = kde", "line 1"),
        ("density_below = 0.1", "Set model to kde"),
    ],
)
def test_a_wrong_setting_gets_one_line(settings, text, message):
    with pytest.raises(StreamerError, match=message) as raised:
        settings(text)
    assert "\n" not in str(raised.value)


def test_a_misspelt_variable_is_refused_and_those_of_kubernetes_are_not(settings, monkeypatch):
    monkeypatch.setenv("STREAMER_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("STREAMER_METRICS_PORT", "tcp://127.0.0.1:9464")
    assert settings("") == Settings()
    monkeypatch.setenv("STREAMER_MODLE", "kde")
    with pytest.raises(StreamerError, match="Did you mean 'STREAMER_MODEL'"):
        settings("")


def test_each_command_checks_its_own_groups_and_no_others(tmp_path):
    (tmp_path / "kafka.toml").write_text('security_protocol = "SASL_SSL"\nsasl_username = "ann"')
    (tmp_path / "model.toml").write_text("range = [1, 0]")
    kafka, model = (argparse.Namespace(config=tmp_path / f"{n}.toml") for n in ("kafka", "model"))
    assert load(ScoreSettings, kafka) == ScoreSettings()
    assert load(ForwarderSettings, model) == ForwarderSettings()
    for group in (RunSettings, ForwarderSettings, Settings):
        with pytest.raises(StreamerError, match="STREAMER_SASL_PASSWORD"):
            load(group, kafka)
    for group in (ScoreSettings, RunSettings, Settings):
        with pytest.raises(StreamerError, match="the least value"):
            load(group, model)
