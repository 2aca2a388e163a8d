"""Reading a SPICE level-1 `.model` card."""

import re

from clln.errors import InputError, listed, remedy_for
from clln.spec import Place, beside_file, read_text

_SCALES = {"meg": 1e6, "mil": 25.4e-6, "t": 1e12, "g": 1e9, "k": 1e3, "m": 1e-3}
_SCALES |= {"u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_NUMBER = re.compile(rf"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)({'|'.join(_SCALES)})?[a-z]*")
_ALIASES = {"vt0": "vto", "u0": "uo"}
_DEFAULTS = {"vto": 0, "kp": 2e-5, "gamma": 0, "phi": 0.6, "lambda": 0, "ld": 0, "uo": 600}
_DEFAULTS |= {"w": 1e-4, "l": 1e-4}
_FIXED = {"level": 1, "rd": 0, "rs": 0, "rsh": 0, "tnom": 27}  # other values change the current
_OTHERS = "tox nsub nss tpg cbd cbs cgso cgdo cgbo cj cjsw mj mjsw pb fc is js kf af".split()  # noqa: SIM905
_OXIDE_PERMITTIVITY = 3.9 * 8.854214871e-12  # F/m, as SPICE has it


def read_card(
    file: Place, name: str | None, width: float | None, length: float | None
) -> dict[str, float]:
    """The fields of a `Mosfet`."""
    is_text = isinstance(file, str) and re.search(r"(?im)^\s*\.model\s", file)
    text = str(file) if is_text else read_text(beside_file(file))
    try:
        return _fields(_parameters(_choose(text, name)), width, length)
    except InputError as error:
        raise InputError(f"{'The model card' if is_text else file}: {error}") from None


def _choose(text: str, name: str | None) -> str:
    text = re.sub(r"(?m)^\s*\*.*|(;|\s\$|//).*", "", text.lower())
    text = re.sub(r"\n\s*\+", " ", text)
    cards = re.findall(r"(?m)^\s*\.model\s+(\S+)\s+nmos\b(.*)", text)
    if not cards:
        raise InputError("it has no NMOS model. Add a line `.model NAME NMOS (...)`.")
    names = [card[0] for card in cards]
    if name is None and len(cards) > 1:
        raise InputError(f"it holds the models {listed(names)}. Choose one with `name`.")
    if name is not None and name.lower() not in names:
        raise InputError(f"it has no NMOS model {name!r}. {remedy_for(name, names)}")
    if name is not None and names.count(name.lower()) > 1:
        raise InputError(f"it defines {name!r} more than once, as for corners. Keep one.")
    return cards[0 if name is None else names.index(name.lower())][1]


def _parameters(body: str) -> dict[str, float]:
    known, values = [*_DEFAULTS, *_FIXED, *_OTHERS], {}
    for word in re.sub(r"\s*=\s*", "=", re.sub(r"[(),]", " ", body)).split():
        key, _, text = word.partition("=")
        key, number = _ALIASES.get(key, key), _NUMBER.fullmatch(text)
        if not number:
            raise InputError(f"{word!r} is not NAME=NUMBER. Write it as in VTO=0.7 or KP=850u.")
        if key not in known:
            raise InputError(f"{key!r} is not a level-1 parameter. {remedy_for(key, known)}")
        if key in values:
            raise InputError(f"{key.upper()} is given twice. Keep one.")
        values[key] = float(number[1]) * _SCALES.get(number[2], 1)
        if values[key] != _FIXED.get(key, values[key]):
            raise InputError(
                f"{word.upper()} is not modelled. Use {key.upper()}={_FIXED[key]}, or give the "
                "transistor as an I-V table."
            )
    return values


def _fields(given: dict[str, float], width: float | None, length: float | None) -> dict[str, float]:
    card = _DEFAULTS | given
    if given.get("tox"):
        if "nsub" in given and not {"vto", "gamma", "phi"} <= given.keys():
            raise InputError("it derives its threshold from NSUB. Give VTO, GAMMA and PHI too.")
        card["kp"] = given.get("kp", card["uo"] * 1e-4 * _OXIDE_PERMITTIVITY / given["tox"])
    width = width or card["w"]
    channel = (length or card["l"]) - 2 * card["ld"]
    if channel <= 0:
        raise InputError(f"the channel is {channel:g} m long. Give a length above 2 LD.")
    return {
        "strength": card["kp"] * width / channel,
        "threshold": card["vto"],
        "modulation": card["lambda"],
        "body_effect": card["gamma"],
        "surface_potential": card["phi"],
    }
