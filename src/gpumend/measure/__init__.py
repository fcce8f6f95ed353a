"""Computes on a card: `verify`, `bench` and `stress`."""
