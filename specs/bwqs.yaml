# A binary outcome whose log odds rise by 0.8 as the index rises by a quartile. The true weights are 0.6 for lead,
# 0.3 for cadmium and 0.1 for mercury. bwqs gives each weight an interval; wqs stands beside it for comparison.
seed: 1
data:
  simulate:
    use: gamma
    rows: 1000
    columns: [lead, cadmium, mercury, arsenic, manganese]
    shape: 2
    spearman: 0.4
    derive: {age: 6 + 6*uniform()}
    signal: "-2.5 + 0.1*age + 0.8*(0.6*quartile(lead) + 0.3*quartile(cadmium) + 0.1*quartile(mercury))"
  outcome: asthma
  family: binomial
  features: lead:manganese
  covariates: [age]
methods:
  - bwqs
  - {use: wqs, direction: positive}
