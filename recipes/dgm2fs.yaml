# fusionkit run dgm2fs --data my-cohort/
description: DGM2FS (Shao et al. 2019), feature selection guided by the training patients' stage, then a Cox model
model:
  complete: {transform: drop_missing, inputs: modalities}
  clipped:  {transform: clip, inputs: complete}
  filled:   {transform: impute, inputs: clipped}
  clean:    {transform: standardize, inputs: filled}
  selected: {select: dgm2fs, inputs: clean}
  # Selected features are often near copies of each other, so the Cox model has a ridge.
  risk:     {fit: cox, inputs: selected, with: {ridge: 30}}
evaluate: {folds: 5}
