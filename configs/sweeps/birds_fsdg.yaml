# FSDG on the birds with its authors' optimiser and torchvision's weights: fgdg sweep birds_fsdg.yaml
# docs/results.md describes the images and gives the figures.
format: 1
flags:
  config: [manifest.yaml, resnet18.yaml, methods/fsdg.yaml]
  model.backbone: resnet18.tv_in1k
  data.manifest: data/birds/manifest.csv
  data.image_size: 128
  trainer.max_epochs: 8
  trainer.max_steps: -1
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  ERM: {model: ERM}
  FSDG: {model: FSDG}
  FSDG as released: {config: methods/fsdg_released.yaml}
tasks: [nabirds, cub]
seeds: [0, 1, 2]
