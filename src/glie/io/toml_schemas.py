"""The pydantic models of world files and sweep files.

Importing pydantic is slow, so import this module only in the function that reads such a file.
"""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from glie.io.text import PathLike, quote_value
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.utils.options import parse_value
from glie.worlds.grid.builder import grid

type Parsed[T] = Annotated[
    T, BeforeValidator(lambda value: parse_value(value) if isinstance(value, str) else value)
]
"""A value that may also be quoted, as in `steps = "1e6"`."""


class TomlSchema(BaseModel, extra="forbid", strict=True, defer_build=True):
    """The top-level keys of a TOML file. Error messages show the example of a key."""

    unknown_key_hint: ClassVar[str] = ""

    @classmethod
    def validate_file(cls, path: PathLike, data: Mapping[str, object]) -> Self:
        """Validate the parsed `data`, or raise a `GlieError` that names `path` and the key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # A misspelt or misplaced key explains a missing one. Within a union, the longest
            # location belongs to the member that matched best.
            details = min(error.errors(), key=lambda e: (e["type"] == "missing", -len(e["loc"])))
        key = str(details["loc"][0])
        if details["type"] == "extra_forbidden":
            cause = create_unknown_name_error("key", key, cls.model_fields, cls.unknown_key_hint)
            raise GlieError(f"{path}: {cause}")
        if details["type"] == "value_error":
            raise GlieError(f"{path}: {details['ctx']['error']}")
        field = cls.model_fields[key]
        example = " or ".join(field.examples or ())
        if details["type"] == "missing":
            raise GlieError(f"{path} has no {key}. Add {example}, above any [table].")
        value = quote_value(details["input"])
        raise GlieError(f"{path}: {field.title or key} cannot be {value}. Write {example}.")

    @field_validator("legend", "grid", check_fields=False)
    @classmethod
    def check_misplaced_keys(
        cls, table: dict[str, object], info: ValidationInfo
    ) -> dict[str, object]:
        """Reject a top-level key that is written below a table header, and so is in that table."""
        for key, value in table.items():
            # In a sweep's grid, gamma is an axis, and `world.slip = …` parses as a table.
            is_axis = key == "gamma" or (key == "world" and isinstance(value, dict))
            if key in cls.model_fields and not (is_axis and info.field_name == "grid"):
                raise ValueError(f"{key} is under [{info.field_name}]. Move it above that line.")
        return table


class SweepFile(TomlSchema):
    """The arguments of `glie.sweep`, which checks their ranges."""

    unknown_key_hint = "Rule settings belong under [grid], and world options under [options]."

    world: str | None = Field(None, examples=['world = "cliff"'])
    rules: str | list[str] | dict[str, str] = Field(
        [], title="a rule", examples=['rules = ["sarsa", "q-learning"]']
    )
    metric: str | None = Field(None, examples=['metric = "online_return"'])
    gamma: Parsed[int | float | list[object] | str] | None = Field(
        None, examples=["gamma = [0.9, 0.99]"]
    )
    steps: Parsed[int | float] | None = Field(None, examples=["steps = 100_000"])
    episodes: Parsed[int | float] | None = Field(None, examples=["episodes = 500"])
    seeds: Parsed[int | float | Annotated[list[int], Field(min_length=1)]] | None = Field(
        None, examples=["seeds = 30"]
    )
    seed: Parsed[int | float] | None = Field(None, examples=["seed = 0"])
    fresh_seeds: Parsed[int | float] | None = Field(None, examples=["fresh_seeds = 100"])
    grid: dict[str, object] = Field({}, examples=["[grid]"])
    options: dict[str, object] = Field({}, examples=["[options]"])


# `grid` checks the values of its options, whether they come from a file or from Python.
_WORLD_FIELDS: dict[str, Any] = {
    "map": (str | list[str], Field(examples=['map = "S..G"'])),
    **dict.fromkeys(list(inspect.signature(grid).parameters)[1:], (object, None)),
    "legend": (dict[str, object], Field({}, examples=["[legend]"])),
}
WorldFile = create_model("WorldFile", __base__=TomlSchema, **_WORLD_FIELDS)
