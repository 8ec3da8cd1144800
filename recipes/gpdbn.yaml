# fusionkit run gpdbn --data my-cohort/
description: GPDBN (Wang et al. 2021), outer products within and between modalities
extends: concat
model:
  joint: {fuse: kronecker_pairs}
