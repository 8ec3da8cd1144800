"""Readers turn a file into a table."""
