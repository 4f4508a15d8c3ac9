"""`streamer learn`, and `streamer explain` on what it has taught."""

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from streamer.bus.commands import learn
from streamer.bus.commands.inboxes import Inboxes
from streamer.errors import StreamerError
from tests.bus.commands.group import by_host, calm, command, continued, is_routed, saved
from tests.bus.site import by_key, fleet
from tests.programs import require
from tests.report.browser import chromium

DAY, STEP = 86_400, 600
MONDAY = 1_699_833_600
NIGHT = MONDAY + 28 * DAY + 3 * 3600
SHOPS = [f'orders{{shop="{number}"}}' for number in range(8)]


def test_a_new_group_finds_a_daytime_value_at_night_with_its_first_events(site):
    require("chromium")
    times = np.arange(MONDAY, NIGHT, STEP).repeat(len(SHOPS))
    daylight = np.maximum(0, -np.cos(2 * np.pi * times / DAY))
    values = 100 + 900 * daylight + np.random.default_rng(0).normal(0, 5, len(times))
    columns = {"key": SHOPS * (len(times) // len(SHOPS)), "timestamp": times, "value": values}
    parquet.write_table(pyarrow.table(columns), site.folder / "weeks.parquet")
    _, said = command(site, "learn", site.folder / "weeks.parquet")
    assert "Taught 8 series" in said and "once they run" in said
    assert not any(site.offsets(site.input).values())

    (shop,), _ = command(site, "explain", SHOPS[0], "--value", 900)
    assert shop["state"] == "taught" and "daily" in shop["rhythms"] and shop["trial"]["fires"]
    assert shop["lower"] < 100 < shop["upper"] < 500 and shop["age"] == NIGHT - STEP - MONDAY
    noon = next(row for row in shop["coming"] if "T12:00" in row["at"])
    assert 500 < noon["lower"] < 1000 < noon["upper"]

    report = "--report", site.folder / "shop.html"
    text, _ = command(site, "explain", SHOPS[0], "--value=900", *report, terminal=True)
    assert "daily" in text and "It would open a page" in text
    with chromium() as browser:
        (page := browser.new_page()).goto(report[1].as_uri())
        values, band = (
            page.locator(f".chart .{name}").bounding_box() for name in ("values", "band")
        )
        assert band["x"] > values["x"] + values["width"] - 3 and band["width"] > 20
        assert "It would open a page" in page.inner_text("#totals")

    site.send({"key": k, "timestamp": NIGHT, "value": 100 + 800 * (k in SHOPS[:4])} for k in SHOPS)
    site.run(model="auto")
    found = sorted((alert["key"], alert["opens"], alert["severity"]) for alert in site.alerts())
    assert found == [(key, True, "page") for key in SHOPS[:4]] and not is_routed(site)


def test_files_add_up_and_reach_series_that_come_under_other_keys(sites):
    site, history, live = sites(partitions=2), calm(fleet(8, 100)), fleet(8, 40, 100)
    for part in (history[:400], history[200:]):
        assert "Taught 8 series" in command(site, "learn", saved(site, part), "--model=normal")[1]
    assert "8 series unchanged" in command(site, "learn", saved(site, history), "--model=normal")[1]
    site.send(live, by_host)
    site.run(publish="all", route="never")
    assert by_key(site.alerts()) == continued(history, live) and not is_routed(site)


def test_an_interruption_and_then_too_many_copies_which_call_for_routing(sites, monkeypatch):
    site, history, live = sites(partitions=2), calm(fleet(8, 60)), fleet(8, 20, 60)
    send, path = Inboxes.send, saved(site, history)

    def interrupted(inboxes, kind, commands):
        send(inboxes, kind, list(commands)[:1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Inboxes, "send", interrupted)
        command(site, "learn", path, "--model=normal")
    monkeypatch.setattr(learn, "COPIES_BYTES", 0)
    command(site, "learn", path, "--model=normal")
    site.send(live)
    site.run(publish="all")
    assert by_key(site.alerts()) == continued(history, live) and is_routed(site)


def test_replacing_and_running_out_of_room(sites):
    site = sites(partitions=1)
    site.send(calm(fleet(1, 40, 100)))
    site.run(max_series=2)
    command(site, "learn", saved(site, calm(fleet(1, 60))), "--replace")
    (replaced,), _ = command(site, "explain", "s0")
    assert (replaced["state"], replaced["points"]) == ("taught", 60)
    with pytest.raises(StreamerError, match="no room for 1 series"):
        command(site, "learn", saved(site, calm(fleet(2, 60, prefix="new"))))
    assert "taught" in command(site, "explain", "*", terminal=True)[0]
    with pytest.raises(StreamerError, match="Did you mean 'new0'"):
        command(site, "explain", "neww0")


def test_wrong_arguments_are_refused(site):
    for words, cause in [
        (["mute", "--for", "1h"], "Give either a pattern"),
        (["mute", "*", "--for", "0s"], "must end after it starts"),
        (["mute", "*", "--until", "2020-01-01"], "must end after it starts"),
        (["mute", "*", "--from", "tonight", "--for", "1h"], "Cannot read the time"),
        (["mute", "--list"], "has stored nothing"),
        (["explain", "cpu"], "has stored nothing"),
        (["learn", site.folder / "absent.csv"], "no such file"),
    ]:
        with pytest.raises(StreamerError, match=cause):
            command(site, *words)
