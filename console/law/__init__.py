"""The case law: rulings, and proposals to change them."""
