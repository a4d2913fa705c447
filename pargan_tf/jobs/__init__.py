"""Running a model over files: planning, reports, and the index of the outputs that a command owns."""
