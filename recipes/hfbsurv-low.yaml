# fusionkit run hfbsurv-low --data my-cohort/
description: HFBSurv's low level alone, without attention
extends: hfbsurv-low-attention
model:
  low: {with: {attention: false}}
