"""The survival forest behind the `rsf` selector and the forest estimators."""
