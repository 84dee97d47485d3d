# A linear head on frozen features, at one pass over the images. `fgdg fit PATH` lays it over folder.yaml or manifest.yaml.
model:
  class_path: LinearProbe
  init_args:
    backbone: facebook/dinov2-small
    precision: fastest
    look: auto
data:
  init_args:
    image_size: 224
    # These three make the augmented views, if --model.views asks for any.
    crop_area: 0.35
    jitter: 0.3
    augment: [trivial_augment]
