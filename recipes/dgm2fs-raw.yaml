# fusionkit run dgm2fs-raw --data my-cohort/
extends: dgm2fs
description: DGM2FS from read counts and tables of nuclei, with modules and bins learned inside each fold
model:
  pooled:     {transform: morphology, inputs: modalities, only: nuclei}
  normalized: {transform: normalize_counts, inputs: pooled, only: [counts, expression], with: {if_logged: keep}}
  complete:   {inputs: normalized}
  modules:    {transform: eigengenes, inputs: clipped, only: [counts, expression]}
  filled:     {inputs: modules}
