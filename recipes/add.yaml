# fusionkit run add --data my-cohort/
description: The sum of the modalities' embeddings
extends: concat
model:
  joint: {fuse: add}
