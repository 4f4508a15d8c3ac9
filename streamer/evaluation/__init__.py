"""Backtests on labelled files."""
