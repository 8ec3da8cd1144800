# fusionkit run dgfs --data my-cohort/
description: DGM2FS without its term for agreement between modalities
extends: dgm2fs
model:
  selected: {with: {alpha: [0]}}
