"""Planning what is missing, and running the model to fill it."""
