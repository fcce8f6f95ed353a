"""Installs ZLUDA, stages it beside a program, and starts a run on it."""
