# fusionkit run hfbsurv --data my-cohort/
description: HFBSurv (Li et al. 2022), hierarchical factorised bilinear fusion
model:
  complete: {transform: drop_missing, inputs: modalities}
  clipped:  {transform: clip, inputs: complete}
  filled:   {transform: impute, inputs: clipped}
  clean:    {transform: standardize, inputs: filled}
  levels:   {transform: discretize, inputs: clean, only: expression}
  selected: {select: rsf, inputs: levels, with: {top: 80}}
  encoded:  {encode: mlp, inputs: selected, with: {widths: [80, 50]}}
  low:      {fuse: mafb, inputs: encoded, with: {width: 20, rank: 20}}
  high:     {fuse: cafb, inputs: {features: low.each, weights: low.attention}, with: {width: 20, rank: 20}}
  joint:    {fuse: concat, inputs: [low, high]}
  hidden:   {encode: mlp, inputs: joint, with: {widths: [256, 64], dropout: 0.25}}
  risk:     {head: cox, inputs: hidden}
train: {epochs: 100, l1: 3.0e-3, learning_rate: {choice: [1.2e-4, 6.0e-4, 3.0e-3]}}
evaluate: {holdout: 0.2, repeats: 10, inner_folds: 5, fit_steps: per_split}
