"""Transforms are fitted on training patients and applied to anyone."""
