# fusionkit run mdnnmd --data my-cohort/
description: After MDNNMD (Sun et al. 2018), a network for each modality, with weights fitted to their out-of-fold risks
extends: hfbsurv
model:
  encoded: null
  low: null
  high: null
  joint: null
  hidden: null
  branches:
    inputs: selected
    each: true
    graph:
      hidden: {encode: mlp, inputs: inputs, with: {widths: [256, 64], dropout: 0.25}}
      score:  {head: cox, inputs: hidden}
    train: {epochs: 100, l1: 3.0e-3, learning_rate: 1.2e-4}
  risk: {fuse: decision, inputs: branches, with: {method: fitted}}
train: {learning_rate: 1.2e-4}
