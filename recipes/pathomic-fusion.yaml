# fusionkit run pathomic-fusion --data my-cohort/
description: Pathomic Fusion (Chen et al. 2020), the outer product of embeddings that gate each other
extends: concat
model:
  joint: {fuse: kronecker, with: {size: 5000, gated: true}}
