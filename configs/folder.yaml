# Your own images in ROOT/<domain>/<class>/: fgdg fit --config folder.yaml --data.root ROOT --data.targets '[DOMAIN]'
model:
  class_path: HSSH
  init_args:
    backbone: resnet18.a1_in1k
    optimizer: adam
    lr: 7.0e-4
    head_lr_scale: 10
    schedule: cosine
data:
  class_path: Folder
  init_args:
    image_size: 224
    batch_size: 32
    crop_area: 0.6
trainer:
  max_epochs: 20
  default_root_dir: runs/folder
