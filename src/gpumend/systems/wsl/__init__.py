"""Linux inside Windows, whose driver it uses."""
