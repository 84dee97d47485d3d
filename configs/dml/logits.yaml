# FACT-DML Table 4, third row: the metric loss on logits, with no ISDA.
model:
  class_path: FACTDML
  init_args:
    dml:
      inputs: logits
      isda_strength: 0
