# DomainBed's protocol at a size that a CPU finishes in minutes: fgdg sweep domainbed_digits.yaml
# docs/results.md describes the images. domainbed.yaml has the whole protocol.
format: 1
flags:
  data: DigitsDG
  data.root: data/digits
  data.sources: [mnist, mnist_m, svhn, usps]
  data.image_size: 16
  data.holdout: 0.2
  data.batch_size: 16
  data.batch_size_per_domain: true
  data.epoch_steps: 50
  data.crop_area: 1.0
  model.backbone: convnet
  model.lr: 1.0e-3
  trainer.max_epochs: -1
  trainer.max_steps: 100
  trainer.callbacks: [fgdg.callbacks.TargetHistory]
  figures.enabled: false
search:
  model.lr: 10^U(-4.5, -2.5) # DomainBed's range for its MNIST sets.
  model.dropout: [0, 0.1, 0.5]
  data.batch_size: int(2^U(3, 5))
methods: [ERM]
tasks: every domain
seeds: [0]
draws: 2
select_by: [source_val, leave_one_domain_out, oracle]
spread: standard_error
