"""The Researcher: competitors, comparisons and dossiers, each held to its claims."""
