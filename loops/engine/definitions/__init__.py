"""What every kind of definition shares: the field types that it is made of, and the store that it is read from."""
