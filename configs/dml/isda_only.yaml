# FACT-DML Table 4, fourth row: ISDA's cross-entropy, with no metric loss.
model:
  class_path: FACTDML
  init_args:
    dml:
      weight: 0
