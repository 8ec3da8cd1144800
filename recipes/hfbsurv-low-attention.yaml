# fusionkit run hfbsurv-low-attention --data my-cohort/
description: HFBSurv's low level alone
extends: hfbsurv
model:
  high: null
  joint: {inputs: low}
