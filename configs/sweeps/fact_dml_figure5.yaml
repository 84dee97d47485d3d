# FACT-DML Fig. 5, the weight α: fgdg sweep fact_dml_figure5.yaml --data.root DIR
# Then: fgdg report runs/fact_dml_figure5 --plot model.dml.weight
format: 1
flags:
  config: pacs.yaml
methods:
  FACT-DML: {}
tasks: [photo, sketch]
seeds: [0, 1, 2]
grid:
  model.dml.weight: [0, 0.01, 0.1, 0.5, 1, 2]
