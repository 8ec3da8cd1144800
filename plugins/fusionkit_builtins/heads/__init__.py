"""Heads end a network with a prediction and a loss."""
