# Your own images in a table: fgdg fit --config manifest.yaml --data.manifest FILE --data.targets '[DOMAIN]'
# docs/recipes.md says how this recipe was chosen. On a CPU, add --config resnet18.yaml for a quicker one.
model:
  class_path: HSSH
  init_args:
    backbone: facebook/dinov2-small
    optimizer: adam
    lr: 3.0e-5
    schedule: cosine
    # These four are for DINOv2. With another backbone, plain.yaml replaces them, unless this file is a copy.
    head_lr_scale: 30
    head_first: 0.25
    warmup: 0.25
    average_from: 0.5
data:
  class_path: Manifest
  init_args:
    image_size: 224
    batch_size: 32
    crop_area: 0.6
trainer:
  max_epochs: 10
  default_root_dir: runs/manifest
