# Which covariates explain clearance and volume? run1/ holds the tables of a simulated base model, in NONMEM's layout.
# In truth CL goes with WT^0.75, EGFR^0.5 and GENO, and V with WT. CRCL is a close proxy of EGFR.
seed: 1
data:
  path: run1/patab1
  join: [run1/cotab1, run1/catab1]
  cluster: ID
  outcome: [CL, V]
  features: [WT, AGE, CRCL, EGFR, ALB, SEX, GENO]
  categorical: [SEX, GENO]
methods:
  - use: mlcov
    omega: run1/run1.ext
    etas: {CL: 1, V: 2}
