# EQRM with DomainBed's default settings:
# fgdg fit --config pacs.yaml --config resnet50.yaml --config methods/domainbed.yaml --config methods/eqrm.yaml
model:
  class_path: EQRM
  init_args:
    eqrm_quantile: 0.75
    eqrm_steps: 2500
    eqrm_lr: 1.0e-6
