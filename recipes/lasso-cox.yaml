# fusionkit run lasso-cox --data my-cohort/
description: A lasso Cox model on HFBSurv's selected features
extends: en-cox
model:
  risk: {with: {l1_ratio: 1}}
