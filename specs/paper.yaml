# A whole paper from raw files. In this made-up survey, lead and arsenic raise insulin.
data:
  path: survey/people_*.csv
  join: survey/urine.csv
  id: id
  missing: {smq: [7, 9]}
  derive:
    high: case(insulin > 12, "yes", "no")
    smoker: case(smq == 1, "ever", smq == 2, "never")
    gender: case(sex == 1, "men", sex == 2, "women")
  where:
    adults: age >= 20
  outcome: high
  features: pb:ars
  covariates: [age, gender, smoker]
  categorical: {smoker: [never, ever]}
  transform:
    - {use: lod, columns: cd}
    - {use: ratio, by: creatinine}
    - {use: log, base: 2}
  impute: 5
  weights: wt
  strata: stratum
  cluster: psu
  labels:
    high: High insulin
    age: Age
    gender: Sex
    smoker: Smoking
    pb: Lead
    cd: Cadmium
    hg: Mercury
    ars: Arsenic
methods:
  - {use: single, per: iqr, q: 4, knots: 3}
  - qgcomp
  - {use: mediation, mediator: glucose}
variants:
  Crude: {covariates: [], methods: [single, qgcomp]}
  By sex: {by: gender, methods: [single, qgcomp]}
tables: {p_values: true}
