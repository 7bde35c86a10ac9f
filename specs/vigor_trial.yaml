# A simulated breeding trial: 240 lines of 12 crosses, each grown at three sites. Which regions raise yield,
# and which of 60 candidates, genotyped but never grown, are the best?
seed: 1
data:
  path: vigor_plots.csv
  id: line
  cluster: line
  outcome: yield
  covariates: [site]
  features: {path: vigor_lines.vcf.gz, min_maf: 0.05}
methods:
  - {use: vigor, cv: 5, predict: vigor_candidates.vcf.gz}
