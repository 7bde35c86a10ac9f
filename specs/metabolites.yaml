# Which metals move which of 20 metabolites? In these made-up logarithms of levels, lead raises m01 to m03, mercury lowers
# m04 and m05, and selenium raises m06. The other 14 are noise, so the tests are corrected across all the outcomes.
data:
  path: metals.csv
  join: metabolites.csv
  id: child
  outcome: [m01, m02, m03, m04, m05, m06, m07, m08, m09, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20]
  features: lead:selenium
  covariates: [age, sex]
  transform: [log]
methods: [single, qgcomp]
