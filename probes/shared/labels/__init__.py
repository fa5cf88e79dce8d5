"""A user's labels: finding them, keeping their groups whole, and where to read them."""
