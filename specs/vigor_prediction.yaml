# Which prior predicts a polygenic trait best? 200 of 500 markers act. Every entry is tested on the same five folds.
seed: 1
data:
  simulate: {use: genotypes, rows: 400, markers: 500, ld: 0.9, qtl: 200, heritability: 0.6}
  outcome: trait
  features: m*
methods:
  - {use: vigor, name: blup, model: blup, cv: 5}
  - {use: vigor, name: sparse, model: bayes_c, relatedness: false, starts: 2, cv: 5}
  - {use: vigor, name: together, starts: 2, cv: 5}    # the default: BayesC beside a polygenic background
