# fusionkit run deepsurv --data my-cohort/
description: DeepSurv (Katzman et al. 2018), one network on the selected features side by side
extends: concat
model:
  encoded: null
  joint: {inputs: selected}
