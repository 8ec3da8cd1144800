"""One module a command: its `SUMMARY`, `add_flags`, and `main`, which gets each flag as an argument."""
