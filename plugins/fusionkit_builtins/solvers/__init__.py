"""Numerical methods that several selectors and estimators share."""
