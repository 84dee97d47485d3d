# FACT-DML Table 4, second row: the metric loss on features, with no head and no ISDA.
model:
  class_path: FACTDML
  init_args:
    dml:
      inputs: features
      head_weight: 0
      isda_strength: 0
