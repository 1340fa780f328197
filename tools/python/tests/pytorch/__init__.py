"""The PyTorch frontend, against eager mode."""
