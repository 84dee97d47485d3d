# ERM and HSSH on 11 aerial scenes in RESISC45 and AID: fgdg sweep remote_sensing.yaml --data.manifest FILE
# docs/results.md describes the images.
format: 1
flags:
  config: [manifest.yaml, resnet18.yaml]
  data.image_size: 128
  data.vertical_flip: true
  trainer.max_epochs: 8
  trainer.precision: bf16-mixed
  figures.enabled: false
methods: [ERM, HSSH]
tasks: [aid, resisc45]
seeds: [0, 1, 2]
