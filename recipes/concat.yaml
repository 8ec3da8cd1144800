# fusionkit run concat --data my-cohort/
description: The modalities' embeddings side by side
extends: hfbsurv
model:
  low: null
  high: null
  joint: {fuse: concat, inputs: encoded}
