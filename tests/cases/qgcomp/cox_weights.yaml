# Tied times, sampling weights, clusters and an offset together.
defaults: published
data:
  path: ../../data/synthetic/qgcomp_cohort.csv
  outcome: {time: months, event: died}
  features: x1:x5
  covariates: [age, sex]
  weights: weight
  cluster: household
  offset: log_years
methods:
  - qgcomp
