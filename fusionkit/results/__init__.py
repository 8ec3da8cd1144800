"""From finished fits to tables and the summary."""
