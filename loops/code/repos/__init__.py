"""Loops that look after a code repository, under autonomy that they must earn."""
