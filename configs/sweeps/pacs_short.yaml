# ERM, FACT and FACT-DML on PACS, shortened for a CPU: fgdg sweep pacs_short.yaml --data.root DIR
# pacs_224.yaml has the paper's image size and optimiser, and fact_dml_table2.yaml has its whole schedule too.
format: 1
flags:
  config: [pacs.yaml, resnet18.yaml]
  model.optimizer: adam
  model.weight_decay: 0
  model.schedule: cosine
  data.image_size: 64
  trainer.max_epochs: 3
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  ERM: {model: ERM}
  FACT: {model: FACT}
  FACT-DML: {model: FACTDML}
tasks: [art_painting, cartoon, photo, sketch]
seeds: [0]
