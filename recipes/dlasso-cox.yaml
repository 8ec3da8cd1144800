# fusionkit run dlasso-cox --data my-cohort/
description: Lasso selection with stage as one more feature, then a Cox model; it needs each new patient's stage
extends: lasso-select
model:
  diagnosis: {select: diagnosis, inputs: clinical}
  stage:     {transform: standardize, inputs: diagnosis}
  selected:  {inputs: [clean, stage]}
