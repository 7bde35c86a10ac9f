# The rule permutation beside the default rule of bkmr. See docs/selection.md.
# The specs of this folder differ in their methods and their length alone, so they draw the same data sets.
seed: 1
data:
  simulate: {use: resample, like: exposures.csv, rows: 200}
  outcome: y
  features: x1:x6
  covariates: [age, male]
  transform: log
study:
  replicates: 100
  grid:
    signal:
      - 0.02*age + 0.3*male
      - 0.02*age + 0.3*male + 0.6*(log(x1) + log(x3) - log(x5))
methods:
  - {use: bkmr, chains: 2, draws: 100, warmup: 40, summaries: {grid: 2, pairs: []}}
  - use: bkmr
    name: bkmr_permutation
    chains: 2
    draws: 100
    warmup: 40
    summaries: {grid: 2, pairs: []}
    select: {use: permutation, matches: 3, resolution: 1}
