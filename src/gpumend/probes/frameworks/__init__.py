"""What the probes of all programs share."""
