"""VMamba (Liu et al., NeurIPS 2024), channels last, in every released variant."""
