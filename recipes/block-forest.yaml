# fusionkit run block-forest --data my-cohort/
description: Block forest (Hornung and Wright 2019), with the modalities' weights tuned out of bag
extends: auto
model:
  forest: {with: {weights: {clinical: 1}, weight_draws: 12, trees: 500}}
  kernel: null
  risk: null
