# Fishr with DomainBed's default settings:
# fgdg fit --config pacs.yaml --config resnet50.yaml --config methods/domainbed.yaml --config methods/fishr.yaml
model:
  class_path: Fishr
  init_args:
    fishr_weight: 1000
    fishr_steps: 1500
    fishr_decay: 0.95
