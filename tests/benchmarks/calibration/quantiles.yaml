# The rule permutation beside the default rule of qgcomp and of wqs. See docs/selection.md.
# The specs of this folder differ in their methods and their length alone, so they draw the same data sets.
seed: 1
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
  - qgcomp
  - use: qgcomp
    name: qgcomp_permutation
    select: {use: permutation, matches: 3, resolution: 1}
  - {use: wqs, repeats: 20, bootstrap: 20}
  - use: wqs
    name: wqs_permutation
    repeats: 20
    bootstrap: 20
    select: {use: permutation, matches: 3, resolution: 1}
