# fusionkit run lasso-select --data my-cohort/
description: Lasso selection from all features, then a Cox model
extends: dgm2fs
model:
  selected: {select: lasso}
