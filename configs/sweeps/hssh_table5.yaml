# HSSH Table 5, the restyled stages: fgdg sweep hssh_table5.yaml --data.root DIR
format: 1
flags:
  config: cub.yaml
methods:
  Stage 1: {config: hssh/stages_1.yaml}
  Stages 1-2: {config: hssh/stages_12.yaml}
  Stages 1-3: {config: hssh/stages_123.yaml}
  Stages 1-4: {config: hssh/full.yaml}
tasks:
  cub to paintings: {data.sources: [cub], data.targets: [paintings]}
  paintings to cub: {data.sources: [paintings], data.targets: [cub]}
seeds: [0, 1, 2]
published:
  Bi et al., AAAI 2025:
    Stage 1: [64.78, 61.96, 63.53]
    Stages 1-2: [66.02, 62.37, 64.20]
    Stages 1-3: [66.81, 63.28, 65.05]
    Stages 1-4: [67.48, 64.57, 66.03]
