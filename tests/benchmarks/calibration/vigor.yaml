# The rule permutation beside the published rule of vigor. See docs/selection.md.
# The specs of this folder differ in their methods and their length alone, so they draw the same data sets.
seed: 1
defaults: published
data:
  simulate: {use: resample, like: exposures.csv, rows: 200}
  outcome: y
  features: x1:x6
  covariates: [age, male]
  transform: log
study:
  replicates: 500
  grid:
    signal:
      - 0.02*age + 0.3*male
      - 0.02*age + 0.3*male + 0.6*(log(x1) + log(x3) - log(x5))
methods:
  - vigor
  - use: vigor
    name: vigor_permutation
    select: {use: permutation, matches: 3, resolution: 1}
