# The recommended recipe, shortened, on the tasks of birds.yaml: fgdg sweep birds_recipe.yaml --data.manifest FILE
# docs/results.md describes the images.
format: 1
flags:
  config: manifest.yaml
  data.image_size: 154
  trainer.max_epochs: 3
  trainer.precision: bf16-mixed
  figures.enabled: false
methods:
  recipe: {}
tasks: [nabirds, cub]
seeds: [0, 1, 2]
