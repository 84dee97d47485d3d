# The methods on 23 bird species in CUB and NABirds: fgdg sweep birds.yaml
# docs/results.md describes the images and gives the figures.
format: 1
flags:
  config: [manifest.yaml, resnet18.yaml]
  data.manifest: data/birds/manifest.csv
  data.image_size: 128
  trainer.max_epochs: 8
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  ERM: {model: ERM}
  MixStyle: {model: MixStyle}
  FSDG: {model: FSDG}
  FSDG as released: {config: methods/fsdg_released.yaml}
  FSDG as released with SGD: {config: [methods/fsdg.yaml, methods/fsdg_released.yaml], trainer.max_steps: -1}
  FSDG without the coarse term: {model: FSDG, model.fsdg_coarse: 0}
  FACT: {model: FACT}
  FACT-DML: {model: FACTDML}
  Hallucination alone: {config: hssh/hallucination_only.yaml}
  HSSH: {model: HSSH}
  HSSH by rotate: {model: HSSH, model.new_style: rotate}
  HSSH by spread: {config: methods/hssh_spread.yaml}
  HSSH + plug-in: {model: HSSH, config: dml/plugin.yaml}
tasks: [nabirds, cub]
seeds: [0, 1, 2]
