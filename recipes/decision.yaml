# fusionkit run decision --data my-cohort/
description: One network and one loss for each modality; their standardised risks are averaged
extends: hfbsurv
model:
  low: null
  high: null
  joint: null
  hidden: {inputs: encoded}
  risk: {each: true}
  decided: {fuse: decision, inputs: risk}
