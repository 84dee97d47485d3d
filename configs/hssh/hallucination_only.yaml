# HSSH Table 4, second row: style hallucination without the hyperbolic term.
model:
  class_path: HSSH
  init_args:
    hmc_weight: 0
