# FACT-DML with Eq. 16 and 18-20 as printed. It diverges, and where the gradient is clipped its labels leak:
# see docs/fact_dml.md.
model:
  class_path: FACTDML
  init_args:
    dml:
      weight: 1
      head_weight: 0
      feature_length: null
      ramp: 0
      clip: null
