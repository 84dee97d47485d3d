# HSSH Table 1, CUB-Paintings: fgdg sweep hssh_table1.yaml --data.root DIR
# With one source, DANN, GroupDRO, CORAL and Mixup are ERM.
format: 1
flags:
  config: cub.yaml
methods:
  ERM: {model: ERM, config: &resnet [resnet50.yaml, methods/domainbed.yaml]}
  DANN: {model: DANN, config: *resnet}
  GroupDRO: {model: GroupDRO, config: *resnet}
  CORAL: {model: CORAL, config: *resnet}
  MixStyle: {model: MixStyle, config: *resnet}
  Mixup: {model: Mixup, config: *resnet}
  SAGM: {model: SAGM, config: *resnet}
  MIRO: {model: MIRO, config: *resnet}
  FSDG: {config: [resnet50.yaml, methods/fsdg.yaml]}
  VMamba: {model: ERM}
  HSSH: {}
tasks:
  cub to paintings: {data.sources: [cub], data.targets: [paintings]}
  paintings to cub: {data.sources: [paintings], data.targets: [cub]}
seeds: [0, 1, 2]
published:
  Bi et al., AAAI 2025:
    DANN: [54.06, 37.09, 45.57]
    GroupDRO: [54.94, 35.67, 45.31]
    CORAL: [54.70, 35.29, 45.00]
    MixStyle: [52.97, 28.44, 40.71]
    Mixup: [54.58, 34.66, 44.62]
    SAGM: [57.83, 37.16, 47.50]
    MIRO: [56.29, 41.28, 48.79]
    FSDG: [61.77, 48.43, 55.10]
    VMamba: [65.01, 61.93, 63.47]
    HSSH: [67.48, 64.57, 66.03]
