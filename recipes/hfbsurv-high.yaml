# fusionkit run hfbsurv-high --data my-cohort/
description: HFBSurv without the weights on pairs of modalities
extends: hfbsurv
model:
  high: {with: {attention: false}}
