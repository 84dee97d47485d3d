# The quick recipe on two larger backbones side by side: fgdg fit PATH --config strong.yaml. docs/recipes.md compares them.
model:
  class_path: LinearProbe
  init_args:
    backbone: facebook/dinov2-base+ViT-B-16-SigLIP2.webli
    precision: fastest
    look: auto
