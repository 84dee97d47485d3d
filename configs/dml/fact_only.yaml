# FACT-DML Table 4, first row: the baseline.
model:
  class_path: FACT
