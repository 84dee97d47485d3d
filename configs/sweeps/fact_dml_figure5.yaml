# FACT-DML Fig. 5, the weight α: fgdg sweep fact_dml_figure5.yaml --data.root DIR
# Then: fgdg report runs/fact_dml_figure5 --plot model.dml.weight
# With α = 0, ISDA's cross-entropy remains. The paper's α = 0 is FACT, which has a row of its own.
format: 1
flags:
  config: pacs.yaml
methods:
  FACT: {model: FACT}
  FACT-DML:
    grid: {model.dml.weight: [0, 0.01, 0.1, 0.5, 1, 2]}
tasks: [photo, sketch]
seeds: [0, 1, 2]
