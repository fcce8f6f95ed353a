"""Runs CUDA programs on AMD cards, through ZLUDA."""
