"""From a folder of tables or a portal download to a cohort file."""
