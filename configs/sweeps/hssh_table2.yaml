# HSSH Table 2, RS-FGDG: fgdg sweep hssh_table2.yaml --data.root DIR
# With one source, DANN, GroupDRO, CORAL and Mixup are ERM.
# Our class list is a reconstruction, so the published figures may be for other classes.
format: 1
flags:
  config: rs.yaml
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
  million_aid to resisc45: {data.sources: [million_aid], data.targets: [resisc45]}
  resisc45 to million_aid: {data.sources: [resisc45], data.targets: [million_aid]}
seeds: [0, 1, 2]
published:
  Bi et al., AAAI 2025:
    DANN: [56.01, 35.37, 45.69]
    GroupDRO: [52.14, 34.06, 43.10]
    CORAL: [54.47, 33.90, 44.18]
    MixStyle: [53.74, 27.45, 40.60]
    Mixup: [50.91, 36.13, 43.52]
    SAGM: [56.82, 39.59, 48.20]
    MIRO: [55.82, 39.86, 47.84]
    FSDG: [57.35, 50.68, 54.02]
    VMamba: [60.14, 73.55, 66.85]
    HSSH: [62.60, 76.69, 69.65]
