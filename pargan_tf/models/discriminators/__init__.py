"""The networks that score images during training."""
