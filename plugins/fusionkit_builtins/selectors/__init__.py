"""Selectors keep some of a modality's features."""
