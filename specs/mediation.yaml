# How much of the metals' effect on blood pressure runs through inflammation? In these made-up adults, a quartile more of
# lead raises log CRP by 0.3, and of cadmium by 0.2. The pressure rises by 4 for each unit of log CRP, and directly by 2
# for each quartile of mercury. Arsenic does nothing.
data:
  path: pressure.csv
  outcome: pressure
  features: lead:arsenic
  covariates: [age]
methods:
  - {use: mediation, mediator: log_crp}
