# fusionkit run strongest hfbsurv --data my-cohort/
description: HFBSurv's steps and protocol, with the example plugin's fusion in place of its two levels
extends: hfbsurv
model:
  low: null
  high: null
  joint: {fuse: strongest, inputs: encoded}
