import pytest
from pydantic import ValidationError

from loops.providers.spec import ModelSpec


def model(**fields):
    return ModelSpec(**{"name": "m", "model": "openai:gpt-4.1", **fields})


def test_the_usual_key_goes_to_a_base_url_only_when_named():
    assert model().key_name == "OPENAI_API_KEY"
    assert model(model="anthropic:claude-sonnet-4-5").key_name == "ANTHROPIC_API_KEY"
    assert model(base_url="http://127.0.0.1/v1").key_name is None
    assert model(base_url="http://127.0.0.1/v1", api_key_env="OPENAI_API_KEY").key_name == "OPENAI_API_KEY"


@pytest.mark.parametrize("key", ["sk-proj-sample", "gsk_" + "Sample12" * 6, "abcdef12" * 4])
def test_a_pasted_key_is_refused_without_being_repeated(key):
    with pytest.raises(ValidationError, match=r"paste .*Settings") as refusal:
        model(api_key_env=key)
    assert key[:12] not in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"model": "gpt-4.1"}, "Write it like 'openai:"),
        ({"model": "antropic:claude"}, "Did you mean 'anthropic'"),
        ({"base_url": "localhost:8080"}, "not a web address"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "cannot hold a password"),
        ({"model": "anthropic:claude", "protocol": "responses"}, "always speaks Messages"),
        ({"headers": {"Api-Key": "sample"}}, "Move 'Api-Key' to headers_env"),
        ({"headers": {"X-Team": "two\nlines"}}, "one line of ASCII"),
        ({"headers": {"X Team": "a"}}, "only letters"),
        ({"headers": {"Host": "example.org"}}, "'Host' itself"),
        ({"headers": {"x-team": "a"}, "headers_env": {"X-Team": "TEAM"}}, "given twice"),
        ({"headers_env": {"Api-Key": "sk-proj-sample"}}, "looks like a key"),
        ({"price": {"input": -1, "output": 1}}, "greater than or equal to 0"),
    ],
)
def test_a_wrong_definition_is_refused_with_advice(fields, advice):
    with pytest.raises(ValidationError, match=advice):
        model(**fields)
