"""The folder that a run on ZLUDA has first on PYTHONPATH."""
