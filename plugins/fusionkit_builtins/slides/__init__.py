"""From slides to feature tables."""
