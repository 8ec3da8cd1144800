"""Encoders are the trainable layers that act on one input."""
