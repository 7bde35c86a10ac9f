"""Options as users type them: the base of every model in a spec, and its refusals in plain words."""

import ast
import inspect
import textwrap
from abc import ABC
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from mixfw.base.errors import InputError, Key
from mixfw.base.wording import suggestion


class Options(BaseModel):
    """Frozen, and with no room for unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    published: ClassVar[Mapping[str, Any]] = {}
    """The values that options take under `defaults: published`, where those of its paper differ from its defaults."""

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Validate, and refuse the first fault with its place in `given`."""
        try:
            return cls.model_validate(given)
        except ValidationError as invalid:
            raise _refusal(invalid.errors(), given) from None

    @classmethod
    def _valid_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            try:
                refuse_unknown_keys(given, cls._valid_keys())
            except InputError as error:
                context = {"message": str(error), "key": error.key}
                raise PydanticCustomError("unknown_key", "{message}", context) from None
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        value = validate(given)
        _refuse_true_as_number(given, value)
        return value


def _refuse_true_as_number(given: Any, value: Any) -> None:
    if isinstance(given, list) and isinstance(value, list | tuple):
        for pair in zip(given, value, strict=False):
            _refuse_true_as_number(*pair)
    elif isinstance(given, bool) and isinstance(value, int | float) and not isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(given).lower()}.")


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else [] if given is None else given


Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
"""One name, or a list of them."""


def _one_character(stated: str) -> str:
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(stated, stated)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise ValueError('give one character in quotes, such as ";", or write tab or space.')
    return separator


def _known_encoding(stated: str) -> str:
    try:
        b"a".decode(stated, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"there is no encoding {stated!r}. Give one such as utf-8, cp1250 or shift_jis.") from None
    return stated


class File(Options):
    """A data file. Its other keys overrule what is otherwise worked out from the file."""

    path: Path
    """Relative to the spec."""
    sheet: str | None = None
    """The sheet, in a workbook that has several."""
    header: int | None = Field(default=None, ge=1)
    """The row of the column names, as an editor or a spreadsheet numbers it."""
    rows: tuple[Annotated[int, Field(ge=1)], int] | None = None
    """The first and the last row of data, numbered in the same way. No row between them is taken for a summary."""
    separator: Annotated[str, AfterValidator(_one_character)] | None = None
    """The character between the cells of a text file, or `tab` or `space`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other mark then separates thousands."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """That of a text file, such as `utf-8`, `cp1250` or `shift_jis`."""

    @model_validator(mode="after")
    def _rows_in_order(self) -> Self:
        if self.rows and not (self.header or 0) < self.rows[0] <= self.rows[1]:
            raise ValueError("`rows` gives the first and then the last row of data, and both lie below `header`.")
        return self

    @model_serializer(mode="wrap")
    def _without_unset_overrides(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value is not None or key == "sheet"}

    def at(self, path: Path) -> "File":
        """Another file that is to be read in the same way."""
        return File(**{key: getattr(self, key) for key in File.model_fields} | {"path": path})


class FeatureFile(File):
    """Genotypes (PLINK .bed, VCF or HapMap), or a matrix whose first column holds the `id` values."""

    transpose: bool = False
    """Whether the features are in rows, with the `id` values in the header."""
    id: str | None = None
    """The matrix's column of ids, or `row names`. Default: its first, unless that may hold row numbers."""
    min_maf: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """Drop the markers whose rarer allele has a lower frequency among the table's rows. Default: 0."""
    min_call_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """Drop the markers that are called in a lower share of the table's rows. Default: 0."""


def as_file(given: Any) -> Any:
    """For a validator: a bare path stands for `{path: FILE}`."""
    return {"path": given} if isinstance(given, str | Path) else given


FileOrPath = Annotated[File, BeforeValidator(as_file, json_schema_input_type=str | File)]
"""For an option where a bare word could not mean a column."""


def refuse_unknown_keys(given: Iterable[Any], valid: Iterable[str]) -> None:
    """Refuse the first key that is not valid, and suggest the nearest one that is."""
    valid = list(valid)
    for key in given:
        if key not in valid:
            hint = "Put a space after the colon." if ":" in str(key) else suggestion(str(key), valid)
            raise InputError(f"unknown key {key!r}. {hint}", key)


def _refusal(errors: list[ErrorDetails], given: Any) -> InputError:
    """Each branch of a union reports a fault of its own: keep those of the branch that got furthest."""
    placed = [(_place(error, given), error) for error in errors]
    first = placed[0][0]
    key = max((place for place, _ in placed if place[: len(first)] == first), key=len)
    faults = [error for place, error in placed if place == key]
    for fault in faults:
        if fault["type"] == "missing":
            return InputError("this key is required.", *key)
        if fault["type"] in ("unknown_key", "value_error"):
            return InputError(fault["msg"].removeprefix("Value error, "), *key)
    wanted = " or ".join(dict.fromkeys(_expectation(fault) for fault in faults))
    found = faults[0]["input"]
    return InputError(f"should {wanted}, not {'empty' if found is None else f'{found!r:.60}'}.", *key)


def _place(error: ErrorDetails, given: Any) -> Key:
    """pydantic's location, without the names that it gives to the branches of a union."""
    key: list[str | int] = []
    for step in error["loc"]:
        in_list = isinstance(given, list) and isinstance(step, int)
        if in_list or (isinstance(given, Mapping) and step in given):
            given = given[step]
            key.append(step)
    last = error["loc"][-1:] if error["type"] == "missing" else error.get("ctx", {}).get("key", ())
    return (*key, *last)


def _expectation(fault: ErrorDetails) -> str:
    if fault["type"] in ("model_type", "dict_type"):
        return "be a mapping of keys to values"
    if fault["type"] == "path_type":
        return "be the path of one file"
    if fault["type"] == "too_short":
        return f"list at least {fault['ctx']['min_length']}"
    return fault["msg"].partition("should ")[2].partition(", unable")[0].partition(", got")[0] or fault["msg"]


class Plugin(Options, ABC):
    """The base of `Method`, `Rule`, `Transform` and `Simulator`: a named, frozen model of its own options."""

    use: ClassVar[str]
    """The name that a spec calls it by."""
    citations: ClassVar[tuple[str, ...]] = ()
    """Its sources, each as a paper would list it."""

    @classmethod
    def summary(cls) -> str:
        """The first line of its docstring."""
        return (cls.__doc__ or "").strip().partition("\n")[0]

    def entry(self) -> dict[str, Any]:
        """As a spec would state it, with every default filled in."""
        return {"use": self.use, **options_of(self)}


def options_of(plugin: Plugin) -> dict[str, Any]:
    """As JSON holds them. A function, or the like, stands by its name."""
    return plugin.model_dump(mode="json", fallback=lambda value: getattr(value, "__name__", type(value).__name__))


def help_of(model: type[BaseModel]) -> dict[str, str]:
    """Each field's docstring, or else its description. Pydantic could find them, but only by slowing every start."""
    found = {name: field.description or "" for name, field in model.model_fields.items()}
    for own in (own for own in reversed(model.__mro__) if issubclass(own, Options)):
        with suppress(OSError, TypeError):  # a class that was typed at a prompt has no source
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(own))).body
            for pair in pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in found:
                        found[name] = text
    return {name: " ".join(text.split()) for name, text in found.items()}
