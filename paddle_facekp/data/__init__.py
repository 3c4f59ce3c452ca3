"""Label files, data sets and transforms."""
