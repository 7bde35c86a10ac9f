# The workflow of simBKMRdata, on the made-up children of metals.csv: estimate the exposures' skewed laws by sex,
# simulate a new cohort with a known effect on IQ, transform, fit BKMR, and apply the published PIP threshold.
# That threshold is far more lenient than it claims, so the usual cut at 0.5 stands beside it.
seed: 1
data:
  simulate:
    use: gamma
    like: metals.csv
    columns: lead:manganese
    by: sex
    rows: 300
    signal: "100 - 4*std(log(lead + 1)) - 3*std(log(mercury + 1)) + 2*(sex == 'F')"
    noise: 12
  outcome: IQ
  features: lead:manganese
  covariates: [sex]
  transform:
    - {use: log, base: 10, shift: 1}
methods:
  - {use: bkmr, name: dynamic, select: dynamic_pip}
  - {use: bkmr, name: usual}
