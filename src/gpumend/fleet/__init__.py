"""Checks every node of a cluster."""
