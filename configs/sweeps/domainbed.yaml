# DomainBed's protocol, on any data: fgdg sweep domainbed.yaml --data VLCS --data.root DIR --only '[ERM, HSSH]'
# The defaults and the distributions are those of DomainBed's code. docs/sweeps.md says where the rest differs from it.
format: 1
flags:
  data: PACS
  data.holdout: 0.2
  data.batch_size: 32
  data.batch_size_per_domain: true
  data.epoch_steps: 300 # The model is scored after each epoch, and after the last step.
  data.crop_area: 0.7
  data.squash: false
  data.jitter: 0.3
  data.augment: [greyscale]
  model.backbone: resnet50.tv_in1k
  model.freeze_batch_norm: true
  model.lr: 5.0e-5
  trainer.max_epochs: -1
  trainer.max_steps: 5001
  trainer.callbacks: [fgdg.callbacks.TargetHistory]
  figures.enabled: false
search:
  model.lr: 10^U(-5, -3.5)
  model.weight_decay: 10^U(-6, -2)
  model.dropout: [0, 0.1, 0.5]
  data.batch_size: int(2^U(3, 5.5))
methods:
  ERM: {model: ERM}
  GroupDRO:
    model: GroupDRO
    search:
      model.dro_rate: 10^U(-3, -1)
  Mixup:
    model: Mixup
    search:
      model.mixup_alpha: 10^U(-1, 1)
  CORAL:
    model: CORAL
    search:
      model.coral_weight: 10^U(-1, 1)
  DANN:
    config: methods/alternating_dann.yaml
    search: &adversary
      model.dann_weight: 10^U(-2, 2)
      model.betas: [[0, 0.9], [0.5, 0.9]]
      model.critic_lr: 10^U(-5, -3.5)
      model.critic_weight_decay: 10^U(-6, -2)
      model.critic_steps: int(2^U(0, 3))
      model.critic_penalty: 10^U(-2, 1)
      model.critic_width: int(2^U(6, 10))
      model.critic_depth: [3, 4, 5]
      model.critic_dropout: [0, 0.1, 0.5]
  CDANN:
    config: methods/cdann.yaml
    search: *adversary
  RSC:
    model: RSC
    search:
      model.rsc_features: U(0, 0.5)
      model.rsc_images: U(0, 0.5)
  MMD:
    model: MMD
    search:
      model.mmd_weight: 10^U(-1, 1)
  MLDG:
    config: methods/mldg.yaml
    search:
      model.mldg_weight: 10^U(-1, 1)
      model.mldg_held_out: [1, 2]
  SagNet:
    model: SagNet
    search:
      model.sagnet_weight: 10^U(-2, 1)
  ARM: {model: ARM, data.batch_size: 8}
  IRM:
    config: methods/irm.yaml
    search:
      model.irm_weight: 10^U(-1, 5)
      model.irm_steps: int(10^U(0, 4))
  VREx:
    config: methods/vrex.yaml
    search:
      model.vrex_weight: 10^U(-1, 5)
      model.vrex_steps: int(10^U(0, 4))
  Fish:
    model: Fish
    search:
      model.fish_rate: [0.05, 0.1, 0.5]
  Fishr:
    config: methods/fishr.yaml
    search:
      model.fishr_weight: 10^U(1, 4)
      model.fishr_steps: int(U(0, 5000))
      model.fishr_decay: U(0.9, 0.99)
  EQRM:
    config: methods/eqrm.yaml
    search:
      model.eqrm_quantile: U(0.5, 0.99)
      model.eqrm_steps: int(10^U(2.5, 3.5))
      model.eqrm_lr: 10^U(-7, -5)
  SelfReg: {model: SelfReg}
  # The shared flags come after every config, so these two repeat what their configs would change in them.
  ERM++: {config: methods/erm_plus_plus.yaml, model.backbone: resnet50.ram_in1k, model.freeze_batch_norm: false}
  SWAD: {config: methods/swad.yaml, model: ERM, data.epoch_steps: 100}
  HSSH: {model: HSSH}
  FACT-DML: {model: FACTDML}
tasks: every domain
seeds: [0, 1, 2]
draws: 20
select_by: [source_val, leave_one_domain_out, oracle]
spread: standard_error
