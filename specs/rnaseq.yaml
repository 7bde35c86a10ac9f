# Which genes respond to a drug? Simulated counts of 16 mice, in which the genes named de... do. A batch that the sample
# sheet does not record follows the treatment: backwash finds it, and moderated_t cannot.
seed: 1
data:
  path: rnaseq/samples.csv
  id: sample
  outcome: group
  categorical: {group: vehicle}
  covariates: [sex]
  features: {path: rnaseq/counts.csv, transpose: true}
  transform: [log_cpm]
methods:
  - backwash
  - {use: moderated_t, trend: true}
