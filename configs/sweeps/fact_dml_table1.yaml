# FACT-DML Table 1, Digits-DG: fgdg sweep fact_dml_table1.yaml --data.root DIR
format: 1
flags:
  config: digits_dg.yaml
methods:
  ERM: {model: ERM}
  JiGen: {model: JiGen}
  FACT: {model: FACT}
  FACT-DML: {}
tasks: [mnist, mnist_m, svhn, syn]
seeds: [0, 1, 2]
published:
  Wang et al., ACM MM 2022:
    DeepAll: [95.8, 58.8, 61.7, 78.6, 73.7]
    JiGen: [96.5, 61.4, 63.7, 74.0, 73.9]
    FACT: [97.9, 65.6, 72.4, 90.3, 81.5]
    FACT-DML: [98.9, 68.2, 74.3, 92.5, 83.5]
