"""The Prospector: battle cards, and the gate that they must pass."""
