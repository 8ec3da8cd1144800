# It extends nothing, so that the shipped recipes may change.
description: A network, the kernel model and a forest, behind the usual transforms
model:
  complete: {transform: drop_missing, inputs: modalities}
  clipped:  {transform: clip, inputs: [complete, clinical]}
  filled:   {transform: impute, inputs: clipped}
  clean:    {transform: standardize, inputs: filled}
  levels:   {transform: discretize, inputs: clean, only: expression}
  selected: {select: rsf, inputs: levels, with: {top: 3, trees: 50}}
  network:
    inputs: selected
    graph:
      encoded: {encode: mlp, inputs: inputs, with: {widths: [4], batch_norm: true}}
      low:     {fuse: mafb, inputs: encoded, with: {width: 2, rank: 2}}
      high:    {fuse: cafb, inputs: {features: low.each, weights: low.attention}, with: {width: 2, rank: 2}}
      joint:   {fuse: concat, inputs: [low, high]}
      score:   {head: cox, inputs: joint}
    train: {epochs: 20, learning_rate: 0.03, ensemble: 2, precision: float32}
  scores:   {transform: normal_scores, inputs: [modalities, clinical]}
  kernel:   {fit: multiple_kernel, inputs: scores}
  forest:   {fit: block_forest, inputs: scores, with: {trees: 10, weight_draws: 0}}
  linear:   {fit: cox, inputs: clean}
  risk:     {fuse: decision, inputs: [network, kernel, forest, linear]}
evaluate: {folds: 3, inner_folds: 3}
