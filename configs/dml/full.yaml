# FACT-DML Table 4, last row: the whole method.
model:
  class_path: FACTDML
  init_args:
    dml:
      inputs: isda
      weight: 0.1
      head_weight: 1
      isda_strength: 0.5
