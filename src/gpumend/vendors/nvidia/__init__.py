"""NVIDIA's cards and their driver."""
