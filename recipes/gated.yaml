# fusionkit run gated --data my-cohort/
description: A gated multimodal unit (Arevalo et al. 2017)
extends: concat
model:
  joint: {fuse: gated}
