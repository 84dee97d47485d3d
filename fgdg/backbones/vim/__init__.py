"""Vision Mamba (Zhu et al., ICML 2024), tiny and small, with the class token in the middle of the sequence."""
