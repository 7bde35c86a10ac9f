# From raw files to a paper. A made-up survey in two waves, in which lead and arsenic raise insulin resistance.
data:
  path: survey/people_*.csv
  join: survey/urine.csv
  id: id
  missing: {smq: [7, 9]}
  derive:
    homa: log(glucose * insulin / 405)
    smoker: case(smq == 1, "ever", smq == 2, "never")
    gender: case(sex == 1, "men", sex == 2, "women")
  where:
    adults: age >= 20
  outcome: homa
  features: pb:ars
  covariates: [age, gender, smoker]
  categorical: {smoker: never}
  transform:
    - {use: lod, columns: cd}
    - {use: ratio, by: creatinine}
    - {use: log, base: 2}
  labels: {homa: log HOMA-IR, pb: Lead, cd: Cadmium, hg: Mercury, ars: Arsenic}
  weights: wt
  strata: stratum
  cluster: psu
methods: [single, qgcomp, wqs, bkmr]
variants:
  crude: {covariates: [], methods: [single, qgcomp]}
  never_smokers: {where: {never: smoker == "never"}, covariates: [age, gender], methods: [single, qgcomp]}
  by_gender: {by: gender, methods: [qgcomp]}
