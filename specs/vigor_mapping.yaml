# Which markers act? Eight of 600 linked markers explain 60% of a simulated trait's variance.
# For genotypes of your own, replace `simulate` with `path` and `id`, and write `features: {path: geno.vcf}`.
seed: 1
data:
  simulate: {use: genotypes, rows: 500, markers: 600, ld: 0.8, qtl: 8, effects: equal, heritability: 0.6}
  outcome: trait
  features: m*
methods:
  - {use: vigor, name: bayes_c}
  - {use: vigor, name: variational, fine_map: false}    # gives one of several linked markers all the probability
  - {use: vigor, name: lasso, model: bl}
