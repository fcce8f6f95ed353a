"""Compares what is installed with what the installers recorded."""
