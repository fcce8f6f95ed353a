"""Repairs of variables: an environment's settings, and the user's start-up files."""
