"""The Keras models that train a generator, and their losses."""
