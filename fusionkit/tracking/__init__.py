"""Logging finished runs to MLflow, and serving its pages."""
