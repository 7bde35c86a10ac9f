# What power has my cohort? Rows are drawn from the cohort's own table, so its exposures keep their skew and their
# correlations. Only the outcome is made up: lead and mercury lower it, and together explain the share r2 of it.
seed: 1
data:
  simulate:
    use: resample
    like: metals.csv
    signal: "-std(log(lead)) - std(log(mercury))"
  outcome: made_up_score
  features: lead:selenium
  covariates: [age, sex]
  transform: [log]
study:
  replicates: 200
  grid:
    rows: [120, 240, 480]
    r2: [0.03, 0.1]
methods:
  - qgcomp
  - single
