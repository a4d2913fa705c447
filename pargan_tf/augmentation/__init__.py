"""Translated copies of labelled images: the data-set job, its draws, visibility and lighting."""
