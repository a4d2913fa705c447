"""Label-aware image operations on arrays: class kinds, road lighting and visibility. It imports no model."""
