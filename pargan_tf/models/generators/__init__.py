"""G(x, p), one design a module."""
