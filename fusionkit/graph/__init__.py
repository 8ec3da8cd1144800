"""From a recipe to a plan of steps, and from a plan to a fitted model."""
