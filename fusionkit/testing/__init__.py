"""Contract checks for operators."""
