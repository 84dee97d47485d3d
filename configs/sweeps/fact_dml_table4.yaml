# FACT-DML Table 4, each component: fgdg sweep fact_dml_table4.yaml --data.root DIR
format: 1
flags:
  config: office_home.yaml
methods:
  FACT: {config: dml/fact_only.yaml}
  Metric loss on features: {config: dml/features.yaml}
  Metric loss on logits: {config: dml/logits.yaml}
  ISDA alone: {config: dml/isda_only.yaml}
  FACT-DML: {config: dml/full.yaml}
tasks: [art, clipart, product, real_world]
seeds: [0, 1, 2]
published:
  Wang et al., ACM MM 2022:
    FACT: [60.34, 54.85, 74.48, 76.55, 66.56]
    Metric loss on features: [63.58, 55.61, 74.73, 78.02, 67.99]
    Metric loss on logits: [64.28, 56.21, 75.39, 78.94, 68.71]
    ISDA alone: [63.27, 55.31, 75.67, 77.77, 68.00]
    FACT-DML: [68.29, 57.63, 76.21, 80.69, 70.71]
