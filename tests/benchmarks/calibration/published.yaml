# Each method's selection under `defaults: published`. See docs/selection.md.
# The specs of this folder have the same seed and data, so they draw the same data sets.
seed: 1
defaults: published
data:
  simulate:
    use: resample
    like: exposures.csv
    rows: 200
    signal: 0.02*age + 0.3*male + 0.6*(log(x1) + log(x3) - log(x5))
  outcome: y
  features: x1:x6
  covariates: [age, male]
  transform: log
study:
  replicates: 60
methods:
  - qgcomp
  - {use: wqs, repeats: 20, bootstrap: 20}
  - bwqs
  - vigor
  - {use: mlcov, log_outcome: false}
  - {use: bkmr, precision: 0.03, summaries: {grid: 2, pairs: []}}
