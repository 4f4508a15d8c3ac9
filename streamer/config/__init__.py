"""Typed, frozen settings: one flat namespace, declared in a file per concern."""
