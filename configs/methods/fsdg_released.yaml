# FSDG as its released code in fact trains: the coarse cross-entropy is zeroed, and the optimiser holds the backbone
# alone, so the necks and all heads keep their random weights. Give it after methods/fsdg.yaml.
model:
  class_path: FSDG
  init_args:
    fsdg_coarse: 0
    head_lr_scale: 0
