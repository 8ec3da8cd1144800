# fusionkit run m2fs --data my-cohort/
description: DGM2FS without its diagnosis task, so it needs no stage
extends: dgm2fs
model:
  selected: {with: {diagnosis: false}}
