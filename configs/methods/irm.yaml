# IRM with DomainBed's default settings:
# fgdg fit --config pacs.yaml --config resnet50.yaml --config methods/domainbed.yaml --config methods/irm.yaml
model:
  class_path: IRM
  init_args:
    irm_weight: 100
    irm_steps: 500
