"""From a finished run to report.html and its figures."""
