# Which genes respond to a treatment? One in ten does, but three factors that nobody measured follow the treatment and
# move every gene. moderated_t shows what becomes of an analysis that leaves them out.
seed: 1
data:
  simulate: {use: expression, rows: 40, genes: 1000, null_share: 0.9, hidden: 3}
  family: binomial
  outcome: treated
  features: "g*"
  covariates: [c1, c2]
methods:
  - backwash
  - mouthwash
  - moderated_t
