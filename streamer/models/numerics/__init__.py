"""Formulas that several models share: tail probabilities, moments and order statistics."""
