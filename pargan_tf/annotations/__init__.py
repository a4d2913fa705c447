"""One reader and writer for each label format. Translation never changes geometry, so only names and ids change."""
