# fusionkit run kronecker --data my-cohort/
description: The outer product of the modalities' embeddings
extends: concat
model:
  joint: {fuse: kronecker, with: {size: 5000}}
