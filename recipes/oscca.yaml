# fusionkit run oscca --data my-cohort/
description: Ordinal sparse CCA between the modalities (our reading of Shao et al. 2018), then a Cox model
extends: dgm2fs
model:
  selected: {select: oscca}
