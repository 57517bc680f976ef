"""The kinds of place that a venue can be."""
