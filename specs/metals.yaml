# Made-up children: lead and mercury lower the score, selenium raises it, and cadmium only travels with lead.
seed: 1
data:
  path: metals.csv
  outcome: score
  features: lead:selenium
  covariates: [age, sex]
  transform: [log]
methods:
  - bkmr
  - wqs
  - qgcomp
