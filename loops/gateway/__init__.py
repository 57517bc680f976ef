"""The address at which an agent that runs elsewhere gets its models and tools, under the engine's admission."""
