# fusionkit run boosting --data my-cohort/
description: Gradient-boosted trees on the Cox likelihood, from the modalities and the clinical columns
extends: ipf-lasso
model:
  risk: {fit: boosting}
