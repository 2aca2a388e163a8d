"""How the clamped copy's outputs are pulled, and for how long."""

from clln.spec import Kind, Positive, choose


class Clamp(Kind):
    symmetric: bool = False  # nudge the two copies by half, in opposite directions


class Standard(Clamp):
    """A nudge in proportion to the error, for one pulse."""

    eta: Positive = 128 / 129  # [P]
    always_on: bool = False  # learn on satisfied samples too, with no nudge, as the board does


class Overclamp(Clamp):
    """A fixed, large nudge, for a time in proportion to the error."""

    amplitude: Positive = 0.091  # V [F]


class Pull(Clamp):
    """The physical board's clamp: unsatisfied outputs go a share `eta` of the way to a label.

    A label far beyond the margin, with `timed`, is that board's overclamping.
    """

    eta: Positive = 128 / 129
    label: Positive | None = None  # V, for tasks of signs; the margin by default
    timed: bool = False  # samples share an epoch's learning time in proportion to their errors
    feedback: bool = True  # without it, the clamp drives through a twin's clamp resistance


NAMES: dict[str, type[Clamp]] = {"standard": Standard, "overclamp": Overclamp, "pull": Pull}


def resolve(clamp: str | Clamp) -> Clamp:
    return choose("clamp", clamp, Clamp, NAMES)
