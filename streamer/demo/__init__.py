"""A made-up shop with planted faults, to show the detector at work."""
