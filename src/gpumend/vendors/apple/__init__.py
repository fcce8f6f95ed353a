"""Apple's GPUs, which have neither CUDA nor ROCm."""
