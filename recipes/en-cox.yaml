# fusionkit run en-cox --data my-cohort/
description: An elastic-net Cox model on HFBSurv's selected features
extends: rsf
model:
  risk: {fit: elastic_net, inputs: selected}
