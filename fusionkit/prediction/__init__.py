"""Saved models, and applying them to new patients."""
