"""Reads cards live."""
