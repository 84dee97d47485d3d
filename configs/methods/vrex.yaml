# VREx with DomainBed's default settings:
# fgdg fit --config pacs.yaml --config resnet50.yaml --config methods/domainbed.yaml --config methods/vrex.yaml
model:
  class_path: VREx
  init_args:
    vrex_weight: 10
    vrex_steps: 500
