# HSSH Table 4, first row: the backbone alone.
model:
  class_path: ERM
