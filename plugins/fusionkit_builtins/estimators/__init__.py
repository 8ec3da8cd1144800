"""Estimators are survival models that are fitted by themselves."""
