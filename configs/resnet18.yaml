# A quicker and less accurate recipe for your own images: fgdg fit --config folder.yaml --config resnet18.yaml
model:
  init_args:
    backbone: resnet18.a1_in1k
    lr: 7.0e-4
    head_lr_scale: 10
    head_first: 0.0
    warmup: 0.0
    average_from: null
