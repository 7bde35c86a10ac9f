# Each metal on its own, as a paper reports it: per interquartile range, by quartile, as a curve, and by sex.
data:
  path: metals.csv
  derive:
    low_score: score < 100
  outcome: low_score
  features: [lead, cadmium, selenium]
  covariates: [age, sex]
  transform: [log]
methods:
  - {use: single, per: iqr, q: 4, knots: 4, modifier: sex}
