# FACT-DML Table 2, PACS: fgdg sweep fact_dml_table2.yaml --data.root DIR
format: 1
flags:
  config: pacs.yaml
methods:
  ERM: {model: ERM}
  JiGen: {config: methods/jigen.yaml}
  MixStyle: {model: MixStyle, model.mixstyle_stages: [1, 2, 3]}
  EISNet: {config: methods/eisnet.yaml}
  FACT: {model: FACT}
  FACT-DML: {}
  ERM on ResNet-50: {config: resnet50.yaml, model: ERM}
  EISNet on ResNet-50: {config: [resnet50.yaml, methods/eisnet.yaml]}
  RSC on ResNet-50: {config: resnet50.yaml, model: RSC}
  FACT on ResNet-50: {config: resnet50.yaml, model: FACT}
  FACT-DML on ResNet-50: {config: resnet50.yaml}
tasks: [art_painting, cartoon, photo, sketch]
seeds: [0, 1, 2]
published:
  Wang et al., ACM MM 2022:
    DeepAll: [77.63, 76.77, 95.85, 69.50, 79.94]
    JiGen: [79.42, 75.25, 96.03, 71.35, 80.51]
    MixStyle: [84.1, 78.8, 96.1, 75.9, 83.7]
    EISNet: [81.89, 76.44, 95.93, 74.33, 82.15]
    FACT: [85.37, 78.38, 95.15, 79.15, 84.51]
    FACT-DML: [87.96, 82.41, 98.85, 83.21, 88.08]
    DeepAll on ResNet-50: [84.94, 76.98, 97.64, 76.75, 84.08]
    EISNet on ResNet-50: [86.64, 81.53, 97.11, 78.07, 85.84]
    RSC on ResNet-50: [87.89, 82.16, 97.92, 83.35, 87.83]
    FACT on ResNet-50: [89.63, 81.77, 96.75, 84.46, 88.15]
    FACT-DML on ResNet-50: [92.43, 84.94, 99.13, 88.29, 91.20]
