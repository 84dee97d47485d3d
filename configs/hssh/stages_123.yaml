# HSSH Table 5: stages 1 to 3 are restyled.
model:
  class_path: HSSH
  init_args:
    stages: [1, 2, 3]
