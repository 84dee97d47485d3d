# CDANN with DomainBed's default settings:
# fgdg fit --config pacs.yaml --config resnet50.yaml --config methods/domainbed.yaml --config methods/cdann.yaml
model:
  class_path: CDANN
  init_args:
    betas: [0.5, 0.9]
    critic_lr: 5.0e-5
