# Candidates for the recipe of folder.yaml and manifest.yaml: fgdg sweep recipe_choice.yaml
# The images are below data/. docs/results.md describes them.
format: 1
flags:
  model.backbone: facebook/dinov2-small
  model.lr: 3.0e-5
  model.head_lr_scale: 30
  model.schedule: cosine
  data.batch_size: 32
  data.crop_area: 0.6
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  ResNet-18 HSSH: {model: HSSH, model.backbone: resnet18.a1_in1k, model.lr: 7.0e-4, model.head_lr_scale: 10}
  frozen: {model: ERM, model.freeze_backbone: true, model.head_lr_scale: 100}
  ERM: {model: ERM}
  ERM + add-ons: {model: ERM, model.head_first: 0.25, model.average_from: 0.5}
  HSSH + add-ons: {model: HSSH, model.head_first: 0.25, model.average_from: 0.5}
  HSSH + add-ons + warm-up: {model: HSSH, model.head_first: 0.25, model.average_from: 0.5, model.warmup: 0.25}
  gentle ERM: {model: ERM, model.lr: 6.0e-6, model.head_lr_scale: 100, model.warmup: 0.1}
  gentle HSSH: {model: HSSH, model.lr: 6.0e-6, model.head_lr_scale: 100, model.warmup: 0.1}
tasks:
  aid:
    data: Manifest
    data.manifest: data/remote_sensing/manifest.csv
    data.targets: [aid]
    data.vertical_flip: true
    data.image_size: 112
    trainer.max_epochs: 5
  cartoon:
    data: PACS
    data.root: data/pacs
    data.targets: [cartoon]
    data.image_size: 98
    trainer.max_epochs: 1
    trainer.limit_train_batches: 64
  mnist_m:
    data: DigitsDG
    data.root: data/digits
    data.targets: [mnist_m]
    data.image_size: 56
    trainer.max_epochs: 2
  cub alone: # Judged by source validation, so that NABirds stays unseen.
    data: Manifest
    data.manifest: data/birds/manifest.csv
    data.sources: [cub]
    data.targets: []
    data.val_fraction: 0.3
    data.image_size: 126
    trainer.max_epochs: 3
