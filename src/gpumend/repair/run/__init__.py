"""Runs one command with the repairs applied to it alone."""
