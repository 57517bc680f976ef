"""The model field that the apps share. It must keep this path, because released migrations import it."""

import json
from typing import Any

from django.db import models
from pydantic_core import from_json


class JSONText(models.Field):
    """JSON kept as text. Unlike `jsonb` it gives back exactly what it was given, key order included."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))

    def from_db_value(self, value: str | None, *args: Any) -> Any:
        return None if value is None else from_json(value)
