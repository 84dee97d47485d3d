# HSSH Table 3, Birds-31: fgdg sweep hssh_table3.yaml --data.root DIR
# With one source, DANN, GroupDRO, CORAL and Mixup are ERM.
# The paper prints MixStyle's 68.34 without its point.
format: 1
flags:
  config: birds31.yaml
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
  cub to inat: {data.sources: [cub], data.targets: [inat]}
  cub to nabirds: {data.sources: [cub], data.targets: [nabirds]}
  inat to cub: {data.sources: [inat], data.targets: [cub]}
  inat to nabirds: {data.sources: [inat], data.targets: [nabirds]}
  nabirds to cub: {data.sources: [nabirds], data.targets: [cub]}
  nabirds to inat: {data.sources: [nabirds], data.targets: [inat]}
seeds: [0, 1, 2]
published:
  Bi et al., AAAI 2025:
    DANN: [52.75, 71.82, 80.79, 73.59, 85.55, 61.53, 71.01]
    GroupDRO: [52.61, 70.78, 81.87, 74.40, 86.26, 61.32, 71.21]
    CORAL: [54.64, 72.93, 81.01, 74.97, 86.10, 62.51, 72.03]
    MixStyle: [49.95, 69.04, 74.46, 68.34, 83.60, 57.12, 67.09]
    Mixup: [52.36, 71.65, 82.36, 75.17, 85.61, 62.34, 71.58]
    SAGM: [54.04, 73.63, 82.96, 77.01, 87.88, 63.49, 73.17]
    MIRO: [54.39, 74.87, 82.36, 75.34, 86.42, 62.48, 72.64]
    FSDG: [66.70, 83.29, 89.97, 87.33, 92.20, 74.34, 82.31]
    VMamba: [77.98, 87.05, 92.76, 92.00, 93.86, 85.80, 88.24]
    HSSH: [80.43, 90.39, 95.25, 94.33, 96.17, 87.57, 90.69]
