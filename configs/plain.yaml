# Fine-tuning with no add-ons. It follows folder.yaml and manifest.yaml by itself when their backbone is not DINOv2.
model:
  init_args:
    head_lr_scale: 10
    head_first: 0.0
    warmup: 0.0
    average_from: null
