# fusionkit run ipf-lasso --data my-cohort/
description: IPF-lasso (Boulesteix et al. 2017), a penalty for each modality and none for the clinical columns
model:
  clipped: {transform: clip, inputs: [modalities, "clinical?"]}
  clean:   {transform: standardize, inputs: clipped}
  risk:    {fit: ipf_lasso, inputs: clean, with: {unpenalised: ["clinical?"]}}
