"""Takes back what the journal has recorded."""
