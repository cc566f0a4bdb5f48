"""The base of everything that users set: frozen, typed, and with no unknown keys."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from search_spaces.errors import InputError, suggest


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def explain_unknown(cls, key: str) -> str:
        return f"Unknown key '{key}'. {suggest(key, cls.model_fields)}"

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise InputError(cls.explain_unknown(key))
        return given

    @classmethod
    def parse(cls, given: Any, source: str) -> Self:
        """Validate `given`, or raise an InputError that names `source`, the key and the value."""
        try:
            return cls.model_validate(given)
        except ValidationError as errors:
            error = errors.errors()[0]
            key = ".".join(part for part in error["loc"] if isinstance(part, str) and part.isidentifier())
            if error["type"] == "value_error":
                message = str(error["ctx"]["error"])
            elif error["type"] == "missing":
                message = "This key is required."
            elif error["type"] == "model_type":
                message = f"Expected indented 'key: value' lines, not {error['input']!r:.80}."
            else:
                message = f"{error['msg']}, not {error['input']!r:.80}."
            raise InputError(": ".join(filter(None, [source, key, message]))) from None
