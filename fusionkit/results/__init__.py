"""From finished fits to tables, the summary and MLflow."""
