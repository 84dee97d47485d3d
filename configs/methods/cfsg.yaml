# CFSG with its released optimiser and length: fgdg fit --config cub.yaml --config resnet50.yaml --config methods/cfsg.yaml
# Its rate falls about tenfold over the run, along a power law. A cosine stands in for that.
model:
  class_path: CFSG
  init_args:
    optimizer: sgd
    nesterov: false
    lr: 3.0e-3
    head_lr_scale: 10
    weight_decay: 5.0e-4
    schedule: cosine
trainer:
  max_epochs: -1
  max_steps: 20000
