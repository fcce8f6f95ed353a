"""One folder for each operating system. Only `gpumend.registry` loads them."""
