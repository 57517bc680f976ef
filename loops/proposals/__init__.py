"""How the machine argues with case law: the `propose` tool, and detectors that count what people keep deciding."""
