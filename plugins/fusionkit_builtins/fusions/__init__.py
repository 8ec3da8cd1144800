"""Fusions combine several inputs into one."""
