"""AMD's cards, and ROCm's driver."""
