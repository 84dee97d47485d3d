# Whether FACT's gain on PACS's sketches grows with the schedule: fgdg sweep pacs_sketch.yaml
# The images have half the published side, and the batches a quarter of the published size.
format: 1
flags:
  config: pacs.yaml
  data.targets: [sketch]
  data.image_size: 112
  data.batch_size: 8
  data.images_per_class: 2 # FACT-DML asks for it, and so all three see the same batches.
  data.epoch_steps: 300
  figures.enabled: false
methods:
  ERM: {model: ERM}
  FACT: {model: FACT}
  FACT-DML: {model: FACTDML}
tasks:
  600 steps: {trainer.max_epochs: 2}
  4800 steps: {trainer.max_epochs: 16, trainer.check_val_every_n_epoch: 4}
seeds: [0]
