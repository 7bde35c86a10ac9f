# Four questions about one made-up mixture: its overall effect, its shape, whether it differs by sex, and how much
# of it is harm and how much is benefit.
seed: 1
data:
  path: metals.csv
  outcome: score
  features: lead:selenium
  covariates: [age, sex]
methods:
  - qgcomp
  - {use: qgcomp, name: curved, terms: [squares], degree: 2, bootstrap: 1000}
  - {use: qgcomp, name: by_sex, modifier: sex}
  - {use: qgcomp, name: partial, split: 0.4}
