# Which covariates explain three individual PK parameters? In this simulated population clearance rises with weight
# and creatinine clearance, volume rises with weight and falls with albumin, and absorption depends on nothing.
seed: 1
data:
  simulate: {use: pk, rows: 250, omega: 0.2}
  outcome: [CL, V, KA]
  features: SEX:CRCL
methods:
  - use: mlcov
    candidates:
      KA: [SEX, FORM, AGE]
