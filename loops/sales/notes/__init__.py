"""Reading what people write about leads, and asking them whether that is what they meant."""
