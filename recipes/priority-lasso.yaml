# fusionkit run priority-lasso --data my-cohort/
description: Priority-lasso (Klau et al. 2018), the clinical columns and then what each modality adds to them
extends: ipf-lasso
model:
  risk: {fit: priority_lasso, with: {order: ["clinical?"], unpenalised: ["clinical?"]}}
