outcome: {file: clinical.csv, time: time, event: event, unit: months}
clinical: {file: clinical.csv, columns: [age, sex, stage]}
diagnosis: {file: clinical.csv, column: stage}
modalities:
  expression: expression.csv
  pathology: pathology.csv