"""The one store of knowledge. `writing` validates what goes in, and `reading.merge` lets what people said beat it."""
