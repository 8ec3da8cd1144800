# fusionkit run hfbsurv-plus --data my-cohort/
description: HFBSurv's two levels on principal components, as an anchored ensemble with a direct path for the clinical columns
model:
  tables:   {transform: mean_pool, inputs: modalities}
  scores:   {transform: normal_scores, inputs: tables}
  narrowed: {transform: components, inputs: scores, with: {count: 128, variance: 4}}
  clipped:  {transform: clip, inputs: "clinical?"}
  clinic:   {transform: standardize, inputs: clipped}
  encoded:  {encode: mlp, inputs: narrowed, with: {widths: [32], input_dropout: 0.5}}
  low:      {fuse: mafb, inputs: encoded, with: {width: 8, rank: 4, normalise: true}}
  high:     {fuse: cafb, inputs: {features: low.each, weights: low.attention}, with: {width: 8, rank: 4, normalise: true}}
  risk:     {head: cox, inputs: [low, high, clinic]}
train: {epochs: 40, learning_rate: 0.02, l2: 20, anchored: true, modality_dropout: 0.3, ensemble: 8}
evaluate: {inner_folds: 3, calibrate: true}
