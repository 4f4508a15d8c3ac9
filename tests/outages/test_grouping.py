"""Which incidents make one outage, and which notices earn a page."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.outages import Outages, grouping
from streamer.outages.timeline import Timeline
from tests.ops.alerts import opened, resolved

NOON, MINUTE, HOUR, DAY = 20_000 * 86400 + 12 * 3600, 60, 3600, 86400
NOTICE = {"severity": "notice"}


def incident(metric, start=0, minutes=None, reason="recovered", fields=None, **labels):
    """The alerts of an incident that opens `start` minutes after noon."""
    key = metric + (str(labels) if labels else "")
    common = {"incident": f"{key}@{start}", "labels": labels or None} | (fields or {})
    alerts = [opened(key, NOON + start * MINUTE, **common)]
    if minutes is not None:
        ending = {name: common[name] for name in ("incident", "severity") if name in common}
        alerts.append(resolved(key, NOON + (start + minutes) * MINUTE, reason=reason, **ending))
    return alerts


def on_hosts(count, metric="latency", *arguments, name="host", prefix="h", **options):
    hosts = ({name: f"{prefix}{number}"} for number in range(count))
    return [alert for host in hosts for alert in incident(metric, *arguments, **options, **host)]


def grouped(*alerts):
    outages = Outages()
    for alert in (alert for part in alerts for alert in part):
        outages.add(alert)
    return outages


def sizes(*alerts):
    return sorted(len(outage.members) for outage in grouped(*alerts).paging())


@pytest.mark.parametrize(
    ("host", "service"), [("host", "service"), ("k8s.pod.name", "job"), ("box", "team")]
)
@pytest.mark.parametrize("fields", [{}, NOTICE], ids=["pages", "notices"])
def test_a_fault_in_another_service_stays_apart_whatever_the_labels_are_called(
    host, service, fields
):
    cart = {"name": host, "env": "prod", service: "cart", "fields": fields}
    search = incident("latency", **{host: "other", "env": "prod", service: "search"})
    chance = incident("latency", fields=NOTICE, **{host: "third", "env": "prod", service: "pay"})
    outage = on_hosts(50, **cart), on_hosts(50, "errors", 1, **cart)
    assert sizes(*outage, search, chance) == [1, 100]


def test_services_stay_apart_until_the_symptom_is_widespread():
    cart, search, pay = (on_hosts(9, service=name, prefix=name) for name in "abc")
    assert sizes(cart, search) == [9, 9]
    assert sizes(cart, search[:1], pay[:1]) == [1, 1, 9]
    assert sizes(cart, search, pay) == [27]
    assert sizes(cart, on_hosts(9, service="a", env="staging")) == [9, 9]


def test_a_host_links_services_only_if_its_own_series_are_affected():
    pods = incident("errors", host="n", service="a"), incident("latency", host="n", service="b")
    assert sizes(*pods) == [1, 1]
    assert sizes(*pods, incident("cpu", host="n"), incident("disk", host="other")) == [1, 3]


def test_keys_without_labels_are_read_as_paths():
    keys = [
        "cart.web1.cpu",
        "cart.web2.cpu",
        "cart.web2.load",
        "pay.errors",
        "pay.latency",
        "fridge",
    ]
    assert sizes(*map(incident, keys)) == [1, 2, 3]


def test_only_the_same_symptom_joins_late_and_only_while_the_outage_lasts():
    cart = on_hosts(9, "latency", 0, 180, service="cart")
    assert sizes(cart, incident("latency", 120, host="late", service="cart")) == [10]
    assert sizes(cart, incident("disk", 120, host="h0", service="cart")) == [1, 9]
    assert sizes(cart, on_hosts(9, "latency", 190, service="cart")) == [9, 9]


def test_an_outage_grows_while_it_is_open_and_incidents_keep_coming():
    lasting, blip = incident("disk", host="a"), incident("cpu", 6, 1, host="a")
    assert sizes(lasting, blip, incident("load", 14, host="a")) == [3]
    assert sizes(lasting, incident("load", 14, host="a")) == [1, 1]
    assert sizes(blip, incident("load", 14, host="a")) == [1, 1]


def test_the_way_back_from_a_new_level_is_the_same_outage():
    shift = on_hosts(9, "latency", 0, 90, "rebaselined")
    assert sizes(shift, on_hosts(3, "latency", 180, fields={"direction": "down"})) == [12]
    assert sizes(shift, on_hosts(3, "latency", 180)) == [3, 9]


def test_silences_need_share_nothing_and_a_slow_series_joins_those_it_stopped_with():
    page, notice = {"kind": "silence"}, {"kind": "silence", "severity": "notice"}
    together = incident("a", fields=page), incident("b", 2, fields=page)
    assert sizes(*together, incident("hourly", 90, fields=notice), incident("anomaly")) == [1, 3]
    assert sizes(*together, incident("later", 90, fields=page)) == [1, 2]


def test_notices_page_only_if_they_are_on_many_hosts():
    assert sizes(on_hosts(8, fields=NOTICE)) == [8]
    assert sizes(on_hosts(7, fields=NOTICE)) == []
    assert sizes(on_hosts(40, "cpu", name="core", host="one", fields=NOTICE)) == []


def test_a_crowd_that_gathers_slowly_pages():
    starts = np.repeat(5 * np.arange(5), [3, 4, 6, 9, 12]).tolist()
    notices = [incident("cpu", at, fields=NOTICE, host=f"h{n}") for n, at in enumerate(starts)]
    assert len(sizes(*notices)) == 1


def healthy(series, days, metrics):
    """The notices of one service at the default threshold, from the moment that it is started."""
    random = np.random.default_rng(series)
    for start in np.sort(random.uniform(0, days * 1440, int(series * 1440 * 5e-5 * days))):
        host, metric = divmod(random.integers(series), metrics)
        fields = NOTICE | {"direction": random.choice(["up", "down"]).item()}
        yield incident(f"m{metric}", start, 16, fields=fields, host=f"h{host}", service="all")


@pytest.mark.parametrize(("series", "days"), [(500, 14), (10_000, 3), (100_000, 0.5)])
@pytest.mark.parametrize("metrics", [1, 10])
def test_chance_notices_page_at_most_before_there_is_a_baseline(series, days, metrics):
    outages = grouped(*healthy(series, days, metrics)).paging()
    assert len(outages) <= 1 and all(each.opened < NOON + 30 * MINUTE for each in outages)


def test_a_crowd_stands_out_in_a_large_fleet_and_draws_in_no_chance_notice():
    crowd = on_hosts(10, "m0", 150, service="cart", prefix="cart", fields=NOTICE)
    outages = grouped(*healthy(100_000, 0.15, 2), crowd)
    assert len(outages.of(crowd[0].incident).members) == 10


incidents = st.builds(
    incident,
    st.sampled_from(["latency", "latency", "errors"]),
    st.integers(0, 9) | st.integers(3, 6) | st.integers(0, 200),
    st.none() | st.integers(1, 100),
    st.sampled_from(["recovered", "rebaselined"]),
    st.sampled_from([{}, NOTICE, NOTICE, NOTICE, {"kind": "silence"}, {"direction": "down"}]),
    host=st.sampled_from("abcdefghijkl"),
    service=st.sampled_from("xxxyz"),
)


@settings(max_examples=30)
@given(
    st.lists(incidents, min_size=30, max_size=60, unique_by=lambda alerts: alerts[0].incident),
    st.randoms(use_true_random=True),
)
def test_neither_the_order_of_alerts_nor_when_it_is_asked_changes_the_outages(incidents, random):
    alerts = [alert for each in incidents for alert in each]
    assert asked_after_each(random.sample(alerts, len(alerts))) == outcome(grouped(alerts))


def test_a_crowd_is_judged_again_when_its_baseline_is_read_late():
    earlier = [on_hosts(5, "cpu", -minutes, fields=NOTICE) for minutes in range(20, 120, 10)]
    now = on_hosts(9, "cpu", fields=NOTICE)
    assert asked_after_each(now)
    assert asked_after_each(sum(earlier, now)) == outcome(grouped(*earlier, now)) == []


def asked_after_each(alerts):
    outages = Outages()
    for alert in alerts:
        outages.add(alert)
        outages.paging()
    return outcome(outages)


def outcome(outages):
    return [(each.id, [member.id for member in each.members]) for each in outages.paging()]


@pytest.mark.parametrize("pages", [(), (3,), (20,)])
def test_an_outage_keeps_its_id_as_it_grows_though_earlier_events_come_later(pages):
    outages, ids = Outages(), set()
    for published in range(40):
        fields = {} if published in pages else NOTICE
        (alert,) = incident("latency", -published / 10, fields=fields, host=f"h{-published}")
        outages.add(alert, published)
        ids |= {outage.id for outage in outages.paging()}
    assert len(ids) == 1 and len(outages.paging()[0].members) == 40


def test_memory_is_bounded_and_forgotten_pages_still_count(monkeypatch):
    monkeypatch.setattr(grouping, "KEPT", 20)
    lasting = incident("first", 0, 5, service="a"), incident("second", 1, service="a")
    outages = grouped(*lasting, *(incident("blip", 60 * hour, 5) for hour in range(1, 300)))
    assert outages.pages() == 300 and len(outages.incidents) <= 31
    assert outages.of(lasting[1][0].incident).id == lasting[0][0].incident

    flapping = (incident("second", n / 10, 0.05, service="a") for n in range(11, 300))
    outages = grouped(*lasting, *flapping)
    assert len(outages.incidents) <= 31
    assert [outage.id for outage in outages.paging()] == [lasting[0][0].incident]


def test_a_terminal_is_told_of_one_page_for_an_outage():
    timeline, alerts = Timeline(), on_hosts(6, "latency", 0, 20, service="cart")
    openings, endings = alerts[::2], alerts[1::2]
    first = openings[0]
    flag = opened(first.key, NOON + 60, incident=first.incident, opens=False, p_value=1e-20)
    rows = []
    for batch in openings[:1], openings[1:5], [openings[5], flag], endings[:5], endings[5:]:
        for alert in batch:
            timeline.add(alert)
        rows += timeline.rows()
    statuses = ["page", *4 * ["joined"], "outage", "joined", *6 * ["resolved"], "over"]
    assert [row.status for row in rows] == statuses
    assert rows[7].detail.startswith("recovered at 12:20; at its worst, 99 at 12:01, where")
    assert rows[-1].detail == "latency up on 6 hosts of service cart, since 12:00 UTC"


def test_only_pages_takes_in_the_notices_that_page_together():
    timeline = Timeline(only_pages=True)
    for alert in on_hosts(8, fields=NOTICE) + incident("alone", 0, 5, fields=NOTICE):
        timeline.add(alert)
    assert [row.status for row in timeline.rows()] == ["page", *7 * ["joined"], "outage"]
