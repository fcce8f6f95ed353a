"""One folder for each maker of cards. Only `gpumend.registry` loads them."""
