import pytest


@pytest.fixture
def shop(console, model):
    """Return a console of real processes with a short lease. `model_yaml` defines the stand-in model for it."""
    console.env["LOOPCOURT_LEASE_SECONDS"] = "2"
    console.model_yaml = f"""
        kind: model
        name: default
        model: openai:stand-in
        base_url: {model.url}
        max_output_tokens: 100
        price: {{input: 1, output: 2}}
        ---"""
    return console
