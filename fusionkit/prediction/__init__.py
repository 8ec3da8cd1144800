"""Saved models, and applying them to new patients."""

# The two files of a saved model.
DESCRIPTION = "model.json"
ARRAYS = "arrays.safetensors"
