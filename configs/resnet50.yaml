# ResNet-50 with the ImageNet weights that the papers used: fgdg fit --config pacs.yaml --config resnet50.yaml
model:
  init_args:
    backbone: resnet50.tv_in1k
