"""Image files, directory layouts, the input pipeline and the renderers."""
