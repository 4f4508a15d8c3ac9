"""Running commands against a site's group."""

import argparse
import contextlib
import importlib
import io
import json

from streamer.bus.client.positions import Committed
from streamer.bus.routing.placement import ROUTED
from tests.bus.site import scored


def by_series(event):
    return event["key"]


def by_host(event):
    """This calls for routing, and keeps each series in order however slowly a test runs."""
    return f"host of {event['key']}"


def calm(events):
    return [event | {"value": 100 + event["value"] % 1} for event in events]


def is_routed(site):
    stored = site.cluster.group_offsets(site.group).values()
    return any(Committed.read(offset).note == ROUTED for offset in stored)


def command(site, name, *words, terminal=False):
    """Run it in this process, which saves the imports. Returns its output and its messages."""
    module, parser = (
        importlib.import_module(f"streamer.cli.group.{name}"),
        argparse.ArgumentParser(),
    )
    parser.add_argument("--config")
    module.configure(parser)
    output, messages = io.StringIO(), io.StringIO()
    output.isatty = lambda: terminal
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(messages):
        module.main(parser.parse_args([*map(str, words), *site.flags()]))
    text = output.getvalue()
    return text if terminal else list(map(json.loads, text.splitlines())), messages.getvalue()


def saved(site, events):
    path = site.folder / f"history-{len(list(site.folder.glob('history-*')))}.jsonl"
    path.write_text("\n".join(map(json.dumps, events)))
    return path


def continued(history, live):
    """The alerts for the live events, from one detector that has had the history too."""
    expected, before = scored(history + live, publish="all"), scored(history, publish="all")
    return {key: alerts[len(before.get(key, ())) :] for key, alerts in expected.items()}
