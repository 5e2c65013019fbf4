"""Times single operators through `torch.compile`, beside eager PyTorch."""
