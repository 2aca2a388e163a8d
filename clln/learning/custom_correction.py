"""A user's own correction."""

from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from clln.engine import adapters
from clln.engine.stage import MOST_MEMORY, StageSpec
from clln.errors import InputError
from clln.learning.correction import Correction
from clln.spec import Whole


class Custom(Correction):
    """`function(neutral, drop, memory)` returns the rate to subtract from one edge's update.

    `neutral` is the edge's neutral reading in V/s, and `drop` its free drop in volts. `memory`
    holds that many values of its own, which start at zero. Choose with `np.where`, not with `if`.
    """

    function: Callable[..., Any]
    memory: Annotated[Whole, Field(ge=0, le=MOST_MEMORY)] = 0
    reads_neutral: bool = True  # whether to count a neutral read for each update
    _stage: StageSpec = PrivateAttr()

    @model_validator(mode="after")
    def _compile(self) -> Self:
        if not isinstance(self.function, FunctionType):
            raise InputError(
                f"A correction must be a plain Python function, not {self.function!r}."
            )
        name = self.function.__name__
        # Compiled code checks no index, so a rehearsal does.
        try:
            with np.errstate(all="ignore"):
                self.function(np.float64(1), np.float64(0.1), _Memory(self.memory))
            rule = adapters.compile_correction(self.function, self.memory, self.reads_neutral)
        except adapters.CompileError as error:
            raise InputError(
                f"The correction {name} cannot be compiled ({error}). Use arithmetic and NumPy "
                "functions, with np.where in place of `if`."
            ) from None
        except Exception as error:
            raise InputError(
                f"The correction {name} fails when called as f(neutral, drop, memory): {error}"
            ) from None
        self._stage = StageSpec(rule)
        return self

    def stage(self) -> StageSpec:
        return self._stage

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "function": self.function.__name__}


class _Memory:
    def __init__(self, size: int) -> None:
        self._values = np.zeros(size)

    def __getitem__(self, index: int) -> float:
        return self._values[self._checked(index)]

    def __setitem__(self, index: int, value: float) -> None:
        self._values[self._checked(index)] = value

    def _checked(self, index: int) -> int:
        if index not in range(len(self._values)):
            raise IndexError(f"it uses memory[{index}], but has memory={len(self._values)}.")
        return index
