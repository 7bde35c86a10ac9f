# Four questions about one made-up mixture: which metals harm and which help, how clear the harm is when that
# direction is known beforehand, whether it differs by sex, and what all rows say without a holdout.
seed: 1
data:
  path: metals.csv
  outcome: score
  features: lead:selenium
  covariates: [age, sex]
methods:
  - wqs
  - {use: wqs, name: harm, direction: negative}
  - {use: wqs, name: by_sex, stratify: sex}
  - {use: wqs, name: all_rows, direction: negative, split: 1, bootstrap: 20, permutations: 199}
