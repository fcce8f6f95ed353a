"""Intel's cards."""
