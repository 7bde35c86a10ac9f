# Five questions about one made-up mixture: its overall effect, its shape, whether it differs by sex, how much
# of it is harm and how much is benefit, and what the toxic and the essential metals do.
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
  - {use: qgcomp, name: by_kind, groups: {toxic: "lead:arsenic", essential: [manganese, selenium]}}
