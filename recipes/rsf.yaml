# fusionkit run rsf --data my-cohort/
description: A random survival forest on HFBSurv's selected features
extends: hfbsurv
model:
  encoded: null
  low: null
  high: null
  joint: null
  hidden: null
  risk: {fit: rsf, inputs: selected}
train: null
