"""How long journals are kept, and who has been erased."""
