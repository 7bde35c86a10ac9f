# Which method finds what is there? Six skewed exposures, each correlated with its neighbours: lead lowers the
# score, mercury lowers it only at high levels, and selenium raises it. The other three do nothing.
seed: 1
data:
  simulate:
    use: gamma
    rows: 400
    columns: [lead, cadmium, mercury, arsenic, manganese, selenium]
    shape: [2, 1.5, 1.5, 2, 4, 6]
    spearman: {ar1: 0.6}
    derive: {age: 6 + 6*uniform()}
    signal: "100 + 0.5*age - 3*std(log(lead)) - 4*max(std(mercury), 0) + 2*std(selenium)"
    r2: 0.35
  outcome: score
  features: lead:selenium
  covariates: [age]
  transform: [log]
methods:
  - bkmr
  - wqs
  - qgcomp
