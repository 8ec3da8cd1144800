# fusionkit run stacking --data my-cohort/
description: One model for each modality and one for the clinic, combined by weights fitted to their out-of-fold risks
extends: auto
model:
  kernel: {each: true}
  forest: null
  risk: null
  stacked: {fuse: decision, inputs: kernel, with: {method: fitted}}
evaluate: {inner_folds: 5}
