"""The pure core: its output depends on the events and the settings alone."""
