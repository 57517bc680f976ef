from loops.providers.dialects import without_risky_patterns


def test_a_pattern_that_a_provider_would_refuse_is_offered_in_words():
    schema = {
        "properties": {
            "pattern": {"type": "string", "pattern": r"^\d+$", "default": {"pattern": r"\p{L}"}},
            "names": {"items": {"anyOf": [{"pattern": r"^\p{L}+$", "description": "A name."}]}},
            "tags": {"patternProperties": {"^(?!_)": {}}, "additionalProperties": False},
        }
    }
    assert without_risky_patterns(schema)["properties"] == {
        "pattern": schema["properties"]["pattern"],
        "names": {"items": {"anyOf": [{"description": r"A name. It matches the regular expression ^\p{L}+$"}]}},
        "tags": {"description": "It may have fields whose names match ^(?!_)"},
    }
    assert "patternProperties" in schema["properties"]["tags"]
