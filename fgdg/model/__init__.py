"""The trained model: loading, saving, the pass over images and export. Nothing here imports Lightning."""
