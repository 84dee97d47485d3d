"""Fine-grained domain generalization with PyTorch Lightning."""
