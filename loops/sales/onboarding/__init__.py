"""From the owner's website and answers to a draft market."""
