# HSSH's Table 4 on 23 bird species, from NABirds to CUB: fgdg sweep birds_table4.yaml
# docs/results.md describes the images and gives the figures.
format: 1
flags:
  config: [manifest.yaml, resnet18.yaml]
  data.manifest: data/birds/manifest.csv
  data.image_size: 96
  trainer.max_epochs: 8
  figures.enabled: false
methods:
  ERM: {config: hssh/backbone_only.yaml}
  Hallucination alone: {config: hssh/hallucination_only.yaml}
  HSSH: {config: hssh/full.yaml}
  HSSH by channels: {config: hssh/full.yaml, model.new_style: channels}
tasks: [cub]
seeds: [0, 1, 2]
