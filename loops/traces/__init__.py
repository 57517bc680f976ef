"""What runs show when they are read together: importing transcripts, insights, and drafting a graph from a path."""
