# fusionkit run clinical --data my-cohort/
description: A Cox model on the clinical columns alone; the baseline of every run that has them
model:
  scaled: {transform: standardize, inputs: clinical}
  risk:   {fit: cox, inputs: scaled}
