"""The base of every configuration: frozen, keyword-only, and checked when built."""

import functools
import inspect
import re
import reprlib
import tomllib
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
import pydantic
from numpy.typing import ArrayLike, NDArray

from clln.errors import InputError, remedy_for

Place: TypeAlias = str | PathLike[str]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
Choice = TypeVar("Choice")
Arguments = ParamSpec("Arguments")
_reading: ContextVar[Path] = ContextVar("folder of the file being read")


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


Real: TypeAlias = Annotated[float, pydantic.BeforeValidator(_number)]
Whole: TypeAlias = Annotated[int, pydantic.BeforeValidator(_number)]
Count: TypeAlias = Annotated[Whole, pydantic.Field(ge=1)]
Positive: TypeAlias = Annotated[Real, pydantic.Field(gt=0)]
NonNegative: TypeAlias = Annotated[Real, pydantic.Field(ge=0)]


class Spec(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        arbitrary_types_allowed=True,
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise InputError(_explain(type(self), error)) from None

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, checked like a new one."""
        return type(self)(**{**dict(self), **changes})

    def describe(self) -> dict[str, Any]:
        """Plain data, as results store it."""
        return {name: _plain(value) for name, value in self}


class Kind(Spec):
    """One of several alternatives, which files name in lower case."""

    def describe(self) -> dict[str, Any]:
        return {"kind": type(self).__name__.lower(), **super().describe()}


def _plain(value: Any) -> Any:
    if isinstance(value, Spec):
        return value.describe()
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _explain(spec: type[Spec], error: pydantic.ValidationError) -> str:
    # A misspelt key also makes the right one missing; the misspelling is the cause.
    first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    # Pydantic also names the branch of a union that it tried, which means nothing to a user.
    steps = [
        p for p in first["loc"][1:] if not re.search(r"\[|^(constrained-|int$|float$|str$)", str(p))
    ]
    place = "".join(
        f"[{p}]" if isinstance(p, int) else f".{p}" for p in (*first["loc"][:1], *steps)
    )[1:]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return f"{place}: {cause}" if place else str(cause)
    if first["type"] == "extra_forbidden":
        return f"Unknown key {place!r}. {remedy_for(first['loc'][-1], spec.model_fields)}"
    if first["type"] == "missing":
        return f"{place} is missing. Give it a value."
    reason = str(cause or first["msg"]).replace("Input should", "it must").replace("tuple", "list")
    return f"{place} = {reprlib.repr(first['input'])} is not valid: {reason}."


def choose(
    what: str, value: Any, kind: type[Choice], shorthands: Mapping[str, Callable[..., Choice]]
) -> Choice:
    """The object itself, or the one that a name or a table with a `kind` stands for."""
    if isinstance(value, kind):
        return value
    fields = dict(value) if isinstance(value, Mapping) else {"kind": value}
    if "kind" not in fields:
        raise InputError(f"The {what} needs a `kind`. Choose from {', '.join(shorthands)}.")
    value = fields.pop("kind")
    if isinstance(value, str) and value in shorthands:
        return shorthands[value](**fields)
    raise InputError(f"Unknown {what} {reprlib.repr(value)}. {remedy_for(value, shorthands)}")


def checked(function: Callable[Arguments, Choice]) -> Callable[Arguments, Choice]:
    """Check a function's arguments against its annotations, as a Spec checks its fields."""
    signature = inspect.signature(function)

    @functools.cache
    def spec() -> type[Spec]:
        fields: dict[str, Any] = {
            name: (item.annotation, ... if item.default is item.empty else item.default)
            for name, item in signature.parameters.items()
        }
        return pydantic.create_model(function.__name__, __base__=Spec, **fields)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Choice:
        given = named | signature.bind_partial(*arguments).arguments
        return function(**dict(spec()(**given)))  # type: ignore[call-arg]

    return call


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat = {}
    for key, value in table.items():
        inner = flattened(value) if isinstance(value, Mapping) else {"": value}
        flat.update({f"{key}.{name}".rstrip("."): item for name, item in inner.items()})
    return flat


def real_array(what: str, values: ArrayLike) -> FloatArray:
    """A copy, in which masked entries are NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from None
    if np.ma.is_masked(values):
        array[np.ma.getmask(values)] = np.nan
    return array


def finite_array(what: str, values: ArrayLike) -> FloatArray:
    """A read-only copy, refused unless every entry is a finite real number."""
    array = real_array(what, values)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{what}{index or ''} is {array[*index]}. Give a finite number.")
    array.flags.writeable = False
    return array


def built_in(folder: str) -> dict[str, Path]:
    """The TOML files of a top-level folder that ships with the package, by name."""
    root = Path(str(resources.files(f"clln._{folder}")))
    return {path.stem: path for path in sorted(root.glob("*.toml"))}


def locate(what: str, name: Place, folder: str) -> Path:
    """A built-in file by its name, or else the user's file."""
    known = built_in(folder)
    if isinstance(name, str) and name in known:
        return known[name]
    if (path := beside_file(name)).is_file():
        return path
    raise InputError(
        f"{str(name)!r} is neither a built-in {what} nor a file. {remedy_for(name, known)}"
    )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def beside_file(name: Place) -> Path:
    """A path in a TOML file counts from that file's folder."""
    return _reading.get(Path()) / Path(name).expanduser()


def from_toml(path: Path, build: Callable[[dict[str, Any]], Choice]) -> Choice:
    """Build an object from a file's keys. Errors name the file."""
    text, token = read_text(path), _reading.set(path.parent)
    try:
        return build(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        _reading.reset(token)
