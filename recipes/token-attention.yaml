# fusionkit run token-attention --data my-cohort/
description: Self-attention across the modalities' embeddings
extends: concat
model:
  joint: {fuse: token_attention}
