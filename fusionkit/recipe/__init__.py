"""From YAML to a validated recipe and its search space."""
