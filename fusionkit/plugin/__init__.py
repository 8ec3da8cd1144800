"""What a plugin author builds on, and the registry that finds plugins."""
