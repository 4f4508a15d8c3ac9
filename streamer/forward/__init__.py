"""Keeps Alertmanager in step with the incidents on the alerts topic.

Start with the loop in `forwarder.py`. It gives each alert to `firing.py`, which has
`streamer.outages` group the incidents and works out what should be firing. `alertmanager.py` then
sends the difference to each Alertmanager.
"""
