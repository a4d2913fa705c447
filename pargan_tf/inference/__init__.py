"""Using a trained model: images, directories, data sets and video."""
