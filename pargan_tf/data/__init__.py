"""Directory layouts, splits, tables, the sampler and the renderers."""
