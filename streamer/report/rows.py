"""The rows of the page's list of incidents, in the words that the terminal and Alertmanager get."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

from streamer.outages import Incident, Outage, headline, sentence
from streamer.outages.incident import seconds
from streamer.report.ranking import RankedIncident, Ranking
from streamer.report.terminal import plain


def rows(
    ranking: Ranking,
    listed: Sequence[RankedIncident],
    names: Mapping[str, str],
    places: Mapping[str, int],
    zone: tzinfo,
) -> dict[str, Any]:
    """`names` has each key's short name, and `places` the place of its chart if it has one."""
    outages: dict[Outage, int] = {}
    incidents = []
    for ranked in listed:
        incident, key = ranked.incident, ranked.incident.first.key
        outage = ranking.outages.of(incident.id)
        # An outage of one incident says nothing more than that incident does.
        place = outages.setdefault(outage, len(outages)) if outage and outage.members[1:] else None
        incidents.append(
            {
                "key": plain(key),
                "name": plain(names[key]),
                "series": places.get(key),
                "outage": place,
                "severity": "page" if ranking.is_page(incident) else "notice",
                "p_value": ranked.p_value,
                **_story(incident, zone),
            }
        )
    return {
        "incident_count": ranking.count,
        "pages": ranking.outages.pages(),
        "incidents": incidents,
        "outages": [
            {"severity": "page", "outcome": "ended", "sentence": plain(headline(outage, zone))}
            | _period(outage)
            for outage in outages
        ],
    }


def _story(incident: Incident, zone: tzinfo) -> dict[str, Any]:
    """The sentence is about the event that opened the incident. A worse one has its own time."""
    worst, resolution = incident.worst, incident.resolution
    later = {"time": round(1000 * seconds(worst)), "sentence": sentence(worst, zone)}
    return _period(incident) | {
        "sentence": sentence(incident.first, zone),
        "worst": None if worst is incident.first else later,
        "outcome": resolution.reason if resolution else "open",
        "new_level": resolution and resolution.new_level,
    }


def _period(row: Incident | Outage) -> dict[str, Any]:
    """In milliseconds. JSON has no infinity, so the end of one that is still open becomes null."""
    return {"id": row.id, "start": round(1000 * row.opened), "end": round(1000 * row.ended, 0)}
