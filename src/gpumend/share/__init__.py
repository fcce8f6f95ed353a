"""Snapshots, reports and their differences, without private details."""
