# fusionkit run low-rank --data my-cohort/
description: Low-rank tensor fusion (Liu et al. 2018)
extends: concat
model:
  joint: {fuse: low_rank}
