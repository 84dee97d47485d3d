# HSSH Table 5: stage 1 alone is restyled.
model:
  class_path: HSSH
  init_args:
    stages: [1]
