# The reach of HSSH's spread form, chosen by leaving out each of three sources in turn: fgdg sweep hssh_reach.yaml
# The fourth digit set, MNIST-M, is never read. Take the reach with the best average.
# docs/results.md describes the images.
format: 1
flags:
  config: digits_dg.yaml
  model:
    optimizer: adamw
    lr: 2.0e-3
    weight_decay: 0.05
    schedule: cosine
    warmup: 0.05
  data.root: data/digits
  data.batch_size: 32
  trainer.max_epochs: 5
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  ERM: {model: ERM}
  Reach 0.25: {model: HSSH, model.new_style: spread, model.reach: 0.25}
  Reach 0.5: {model: HSSH, model.new_style: spread, model.reach: 0.5}
  Reach 1: {model: HSSH, model.new_style: spread, model.reach: 1}
  Reach 2: {model: HSSH, model.new_style: spread, model.reach: 2}
tasks:
  mnist: {data.sources: [svhn, usps], data.targets: [mnist]}
  svhn: {data.sources: [mnist, usps], data.targets: [svhn]}
  usps: {data.sources: [mnist, svhn], data.targets: [usps]}
seeds: [0, 1, 2]
