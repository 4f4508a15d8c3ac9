"""Groups the incidents on the alerts stream into outages, and puts both into words.

An outage is the incidents that one fault has caused, and it is one page however many they are.
This package knows no Kafka and no clock. Its result depends on which alerts it was given, and not
on their order, so `forward`, `tail`, `score` and the report all agree.

    outages = Outages()
    for alert in alerts:
        outages.add(alert)
    for outage in outages.paging():      # In the order of their start.
        outage.id, outage.members, outage.opened, outage.is_open
        headline(outage, zone)           # "errors up on 50 hosts of service cart, since 14:00 UTC"
    outages.of(alert.incident)           # Its outage, or None if it is only a notice.
    outages.pages()                      # How many pages the on-call engineer has had.

    sentence(incident.first, zone)       # "1,311 at 03:00, where about 450 is usual at this hour"

`sentence` takes any alert, and an incident's own sentence is that of the alert that opened it. Both
functions return users' text as it is, so escape it for where it is shown.

Start reading at `grouping.py`. `incident.py` gathers the alerts of one incident, `traits.py` reads
what a series is and where it runs, `crowds.py` finds the notices that earn a page together, and
`links.py` says which incidents belong together. `words.py` writes the sentences, and `timeline.py`
chooses the rows that a terminal shows.
"""

from streamer.outages.grouping import Outage, Outages
from streamer.outages.incident import Incident
from streamer.outages.words import headline, sentence

__all__ = ["Incident", "Outage", "Outages", "headline", "sentence"]
