# ERM, FACT and FACT-DML on four digit sets, leaving one out: fgdg sweep digits.yaml --data.root DIR
# DIR holds a folder for each task below. docs/results.md describes the images.
format: 1
flags:
  config: digits_dg.yaml
  trainer.max_epochs: 12
  figures.enabled: false
methods: [ERM, FACT, FACTDML]
tasks: [mnist_m, mnist, svhn, usps]
seeds: [0, 1, 2]
