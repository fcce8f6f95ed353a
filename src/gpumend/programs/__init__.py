"""One folder for each program that computes on a card. Only `gpumend.registry` loads them."""
