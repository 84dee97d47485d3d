# FACT-DML Table 5, the plug-in on PACS: fgdg sweep fact_dml_table5.yaml --data.root DIR
# EISNet's figures for photo stand as printed. The rows' averages imply 95.93 and 96.48.
format: 1
flags:
  config: pacs.yaml
methods:
  DGviaER: {config: methods/dg_via_er.yaml}
  DGviaER + plug-in: {config: [methods/dg_via_er.yaml, dml/plugin.yaml]}
  JiGen: {config: methods/jigen.yaml}
  JiGen + plug-in: {config: [methods/jigen.yaml, dml/plugin.yaml]}
  EISNet: {config: methods/eisnet.yaml}
  EISNet + plug-in: {config: [methods/eisnet.yaml, dml/plugin.yaml]}
tasks: [art_painting, cartoon, photo, sketch]
seeds: [0, 1, 2]
published:
  Wang et al., ACM MM 2022:
    DGviaER: [80.70, 76.40, 96.65, 71.77, 81.38]
    DGviaER + plug-in: [83.14, 80.07, 98.35, 74.30, 83.96]
    JiGen: [79.42, 75.25, 96.03, 71.35, 80.51]
    JiGen + plug-in: [82.37, 76.94, 97.84, 73.39, 82.64]
    EISNet: [81.89, 76.44, 75.93, 74.33, 82.15]
    EISNet + plug-in: [83.33, 78.69, 76.48, 76.38, 83.72]
