# When does exposure matter? Made-up metals in the monthly layers of children's teeth, with birth at month 0.
# Lead and, less so, manganese lower a later score, but only from the month before birth to the month after.
seed: 1
data:
  path: lwqs_teeth.csv
  outcome: score
  features: lead:strontium
  covariates: [sex]
  cluster: child
methods:
  - {use: lwqs, time: month, direction: negative}
