"""PyTorch only: tensors in, tensors out."""
