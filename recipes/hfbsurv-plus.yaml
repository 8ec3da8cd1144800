# fusionkit run hfbsurv-plus --data my-cohort/
description: HFBSurv's hierarchy with a protected clinical path, components in place of selection, and an ensemble
model:
  scores:   {transform: normal_scores, inputs: modalities}
  narrowed: {transform: components, inputs: scores, with: {count: 48}}
  clipped:  {transform: clip, inputs: clinical?}
  clinic:   {transform: standardize, inputs: clipped}
  encoded:  {encode: mlp, inputs: narrowed, with: {widths: [32], input_dropout: 0.3}}
  low:      {fuse: mafb, inputs: encoded, with: {width: 8, rank: 4}}
  high:     {fuse: cafb, inputs: {features: low.each, weights: low.attention}, with: {width: 8, rank: 4}}
  joint:    {fuse: concat, inputs: [low, high, clinic]}
  risk:     {head: cox, inputs: joint}
train: {epochs: 60, learning_rate: 0.02, l2: 10, modality_dropout: 0.2, ensemble: 1}
