"""The trainable part of a plan as one torch module, and its training."""
