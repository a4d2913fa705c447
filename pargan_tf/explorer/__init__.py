"""A local web page with a slider for each parameter."""
