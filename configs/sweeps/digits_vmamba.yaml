# HSSH's Table 4 on a small VMamba from random weights, from three digit sets to a fourth: fgdg sweep digits_vmamba.yaml
# docs/results.md describes the images and gives the figures. The optimiser is that of demo.yaml.
format: 1
flags:
  config: digits_dg.yaml
  model:
    backbone: vmamba_mini
    optimizer: adamw
    lr: 1.0e-3
    weight_decay: 0.05
    schedule: cosine
    warmup: 0.05
  data.root: data/digits
  data.image_size: 48
  data.batch_size: 32
  trainer.max_epochs: 8
  figures.enabled: false
methods:
  ERM: {model: ERM}
  Hallucination alone: {config: hssh/hallucination_only.yaml}
  HSSH: {model: HSSH}
  HSSH by rotate: {model: HSSH, model.new_style: rotate}
  HSSH by spread: {config: methods/hssh_spread.yaml}
  HSSH by spread at reach 1: {config: methods/hssh_spread.yaml, model.reach: 1.0}
tasks: [mnist_m]
seeds: [0, 1, 2]
