# HSSH Table 4, each component: fgdg sweep hssh_table4.yaml --data.root DIR
format: 1
flags:
  config: cub.yaml
methods:
  VMamba: {config: hssh/backbone_only.yaml}
  Hallucination alone: {config: hssh/hallucination_only.yaml}
  HSSH: {config: hssh/full.yaml}
tasks:
  cub to paintings: {data.sources: [cub], data.targets: [paintings]}
  paintings to cub: {data.sources: [paintings], data.targets: [cub]}
seeds: [0, 1, 2]
published:
  Bi et al., AAAI 2025:
    VMamba: [65.01, 61.93, 63.47]
    Hallucination alone: [66.42, 63.29, 64.86]
    HSSH: [67.48, 64.57, 66.03]
