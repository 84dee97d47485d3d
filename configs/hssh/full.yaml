# HSSH Table 4, third row, and Table 5, last row: the whole method.
model:
  class_path: HSSH
  init_args:
    stages: [1, 2, 3, 4]
    hmc_weight: 0.5
