# FACT-DML Table 5: add the metric loss to whichever method is chosen. Its settings are --model.plugin.*
model:
  init_args:
    plugin:
      weight: 0.1
