"""Finding buyers: leads, notes, venues, calibrations, cards, research and briefings."""
