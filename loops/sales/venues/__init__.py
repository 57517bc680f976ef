"""Sweeps venues for signs that a company is about to buy.

`sweeping` has `fetching` get a venue's items by way of one of the `sources`. `detection` turns them into signals and
leads, and `enriching` then reads the best leads' own sites.
"""
