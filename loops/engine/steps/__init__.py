"""The kinds of step. Each is a subclass of `loop_spec.Step`: its fields, and a `walk` over the journal."""
