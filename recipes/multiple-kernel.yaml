# fusionkit run multiple-kernel --data my-cohort/
description: Multiple-kernel Cox alone; nearly as accurate as auto, and the quickest strong model
extends: auto
model: {forest: null, risk: null}
