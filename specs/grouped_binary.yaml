# A binary outcome, and exposures too alike to tell apart within their class. pcb153 and lead raise the risk.
# BKMR first asks whether a group matters, and then which of its members is the likeliest.
seed: 1
data:
  simulate:
    use: normal
    rows: 300
    columns: [pcb118, pcb153, pcb180, lead, cadmium, selenium]
    correlation:
      - [1.0, 0.9, 0.8, 0.2, 0.2, 0.0]
      - [0.9, 1.0, 0.9, 0.2, 0.2, 0.0]
      - [0.8, 0.9, 1.0, 0.2, 0.2, 0.0]
      - [0.2, 0.2, 0.2, 1.0, 0.7, 0.0]
      - [0.2, 0.2, 0.2, 0.7, 1.0, 0.0]
      - [0.0, 0.0, 0.0, 0.0, 0.0, 1.0]
    derive: {age: 40 + 30*uniform()}
    signal: "-0.6 + 0.02*(age - 55) + 0.5*pcb153 + 0.6*max(lead, 0)"
    link: probit
  outcome: case
  family: binomial
  features: pcb118:selenium
  covariates: [age]
methods:
  - use: bkmr
    groups:
      pcbs: "pcb*"
      metals: [lead, cadmium]
