"""From tables to one cohort, joined by patient."""
