# Which method for my exposures? Every method meets the cohort's own exposures under three truths: one exposure acts,
# three act in one direction, and two act against each other. Add `bkmr` if you have time, or a cluster.
seed: 1
data:
  simulate: {use: resample, like: metals.csv, r2: 0.1}
  outcome: made_up_score
  features: lead:selenium
  covariates: [age, sex]
  transform: [log]
study:
  replicates: 60
  grid:
    signal:
      - std(log(lead))
      - std(log(lead)) + std(log(mercury)) + std(log(arsenic))
      - std(log(lead)) - std(log(selenium))
methods:
  - single
  - elastic_net
  - qgcomp
  - wqs
  - vigor
