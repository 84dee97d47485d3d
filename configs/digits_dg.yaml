# FACT-DML on Digits-DG, leaving one domain out: fgdg fit --config digits_dg.yaml --data.targets '[svhn]'
model:
  class_path: FACTDML
  init_args:
    backbone: convnet
    optimizer: sgd
    lr: 0.02
    weight_decay: 5.0e-4
    schedule: step
    lr_drops: [0.8]
    teacher_weight: 2
data:
  class_path: DigitsDG
  init_args:
    root: data/digits_dg
    batch_size: 64
    crop_area: 1.0
trainer:
  max_epochs: 50
  gradient_clip_val: 5 # Here, so that every --model is clipped alike.
  default_root_dir: runs/digits_dg
