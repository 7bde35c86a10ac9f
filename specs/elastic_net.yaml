# What would a penalised regression keep of the made-up children's metals? Only lead, mercury and selenium act.
seed: 1
data:
  path: metals.csv
  outcome: score
  features: lead:selenium
  covariates: [age, sex]
  transform: [log]
methods:
  - elastic_net
  - {use: elastic_net, name: lasso, mixing: 1, penalty: one_se}
