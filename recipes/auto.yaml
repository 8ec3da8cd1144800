# fusionkit run auto --data my-cohort/
description: The recommendation for any cohort. A multiple-kernel Cox model and a block forest, with the clinical columns
model:
  tables:  {transform: mean_pool, inputs: [modalities, "clinical?"]}
  scores:  {transform: normal_scores, inputs: tables, skip: clinical}
  clipped: {transform: clip, inputs: scores, only: clinical}
  scaled:  {transform: standardize, inputs: clipped, only: clinical}
  kernel:  {fit: multiple_kernel, inputs: scaled, with: {variances: {expression: 0.3, cna: 0.05}}}
  forest:  {fit: block_forest, inputs: scaled, with: {weights: {clinical: 1.6}, weight_draws: 0, trees: 300, leaf_size: 6}}
  risk:    {fuse: decision, inputs: [kernel, forest], with: {weights: {kernel: 0.8, forest: 0.2}}}
evaluate: {inner_folds: 3}
