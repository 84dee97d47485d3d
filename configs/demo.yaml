# HSSH on synthetic moths: three styles to train on, and woodcuts to test on. It needs no download and no GPU.
model:
  class_path: HSSH
  init_args:
    backbone: vmamba_mini
    optimizer: adamw
    lr: 1.0e-3
    weight_decay: 0.05
    schedule: cosine
    warmup: 0.05
data:
  class_path: Demo
  init_args:
    image_size: 48
    batch_size: 32
    crop_area: 0.8
trainer:
  accelerator: cpu  # A Mac would take its GPU, which has no kernel for VMamba's scan.
  max_epochs: 12
  default_root_dir: runs/demo
