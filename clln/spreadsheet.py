"""Tables in CSV, as people and spreadsheets save them. The one reader of all such files."""

import csv
import difflib
import functools
import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from clln.errors import InputError, listed
from clln.spec import FloatArray, read_text

_DELIMITERS = ",;\t|"
_BETWEEN = "\x1f"  # ASCII's unit separator, which `strip` counts as a space
_END = "\uffff"  # a last line, which an open quotation swallows along with all others
_TITLE_LINES = 100
_NUMBER = re.compile(r"[+−-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+−-]?\d+)?", re.ASCII)
_MISSING = re.compile(r"NA|(?i:#?n/a|nan|null|<na>|\?|#[a-z/0]+[!?])")
_GAP = re.compile(r"[\s_-]+")
_EMPTY = "is missing. Fill it in, or remove the row"
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")


@functools.lru_cache(maxsize=4096)  # a graph repeats its names at every edge
def column_key(name: str) -> str:
    return _GAP.sub("_", name.strip().casefold())


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    found: Sequence[str]  # the columns that were asked for
    rows: list[str]  # unquoted cells, joined: a string for each cell would take most of the time
    lines: list[int]
    delimiter: str
    decimal: str | None

    @classmethod
    def read(
        cls, path: Path, wanted: Sequence[str] | Sequence[Sequence[str]], decimal: str | None = None
    ) -> Self:
        """The header is the first line that has the `wanted` columns, or one of several sets."""
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal = {decimal!r} is not valid. Use '.' or ','.")
        choices: list[Any] = [wanted] if isinstance(wanted[0], str) else list(wanted)
        keys = [set(map(column_key, names)) for names in choices]
        text, nearest = read_text(path), (0, list[str]())
        # NumPy's savetxt writes the header as a comment.
        for body, delimiter in itertools.product([text, text.removeprefix("# ")], _DELIMITERS):
            records = _records(path, body, delimiter)
            for _, row in itertools.islice(records, _TITLE_LINES):
                header = _cells(row)
                present = set(map(column_key, header))
                for names, needed in zip(choices, keys, strict=True):
                    if needed <= present:
                        header, rows, lines = _table(path, header, records)
                        return cls(path, header, names, rows, lines, delimiter, decimal)
                    found = len(needed & present), header
                    nearest = max(nearest, found, key=lambda x: (x[0], len(x[1])))
        seen = (
            f" The nearest line has {listed(nearest[1])}." if nearest[0] or nearest[1][1:] else ""
        )
        raise InputError(f"{path} has no header with the columns {listed(choices[0])}.{seen}")

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)

    def refuse_near_misses(self, optional: Sequence[str], synonyms: Mapping[str, str]) -> None:
        refuse_near_misses(f"{self.path}: the column", self.header, optional, synonyms)

    def texts(self, column: str, optional: bool = False) -> list[str]:
        [place] = self._places([column])
        cells = [row.split(_BETWEEN, place + 1)[place].strip() for row in self.rows]
        if not optional and "" in cells:
            self._refuse(cells.index(""), column, _EMPTY)
        return cells

    def _places(self, columns: Sequence[str]) -> list[int]:
        places = defaultdict(list)
        for number, name in enumerate(self.header):
            places[column_key(name)].append(number)
        for column in columns:
            if (count := len(places[column_key(column)])) != 1:
                raise InputError(f"{self.path} has {count} columns named {column!r}. Keep one.")
        return [places[column_key(column)][0] for column in columns]

    def names(self, *columns: str) -> list[list[str]]:
        """Cells that name things. Two spellings of one name would silently be two things."""
        cells, spellings = list(map(self.texts, columns)), dict[str, str]()
        for column, texts in zip(columns, cells, strict=True):
            for text in dict.fromkeys(texts):
                if _MISSING.fullmatch(text):
                    problem = "a missing value. Fill it in, or remove the row"
                elif (other := spellings.setdefault(_look(text), text)) != text:
                    problem = f"and elsewhere {other!r}. Spell them alike, or rename one"
                else:
                    continue
                self._refuse(texts.index(text), column, f"is {text!r}, {problem}")
        return cells

    def classes(self, column: str) -> list[str] | FloatArray:
        """As numbers if all are, so that they sort as numbers."""
        [cells] = self.names(column)
        return self.numbers([column])[:, 0] if all(map(_NUMBER.fullmatch, set(cells))) else cells

    def numbers(self, columns: Sequence[str], optional: bool = False) -> FloatArray:
        """As (row, column). An empty cell is an error, or NaN if `optional`; it is never zero."""
        places, values = self._places(columns), np.full((len(self.rows), len(columns)), np.nan)
        try:
            if optional:
                for number, column in enumerate(columns):
                    texts = self.texts(column, optional)
                    filled = [row for row, text in enumerate(texts) if text]
                    values[filled, number] = _parsed(list(filter(None, texts)), [0])[:, 0]
            else:
                values[:] = _parsed(self.rows, places)
        except ValueError:
            self._refuse_numbers(columns, optional)
        self._check_decimal_mark(columns)
        return values

    def _each_cell(self, columns: Sequence[str]) -> Iterator[tuple[int, str, str]]:
        places = self._places(columns)
        for row, cells in enumerate(map(_cells, self.rows)):
            for column, place in zip(columns, places, strict=True):
                yield row, column, cells[place]

    def _refuse_numbers(self, columns: Sequence[str], optional: bool) -> NoReturn:
        for row, column, text in self._each_cell(columns):
            if not text and not optional:
                self._refuse(row, column, _EMPTY)
            if text and not _NUMBER.fullmatch(text):
                self._refuse(row, column, f"is {text!r}. Write a plain number, with no unit")
            if text and math.isinf(float(_plain(text))):
                self._refuse(row, column, "is too large")
        raise InputError(f"{self.path}: {listed(columns)} must hold plain numbers.")

    def _check_decimal_mark(self, columns: Sequence[str]) -> None:
        """All numbers share one mark. 1,234 alone does not show whether it is one or a thousand."""
        whole = "".join(self.rows)
        marks = {mark for mark in ".," if mark in whole}

        def marked() -> Iterator[tuple[int, str, str, str]]:
            for row, column, text in self._each_cell(columns):
                yield from ((row, column, text, mark) for mark in marks if mark in text)

        if not marks or marks == {self.decimal or (self.delimiter == "," and ".")}:
            return
        shown = (mark for *_, text, mark in marked() if not _THOUSANDS.fullmatch(text))
        decimal = self.decimal or next(shown, "." if self.delimiter == "," else None)
        strays = (cell for cell in marked() if cell[3] != decimal)
        if marks == {decimal} or (stray := next(strays, None)) is None:
            return
        row, column, text, mark = stray
        if decimal is None:
            problem = (
                f"where {mark!r} may mark decimals or thousands. "
                f"If decimals, set decimal = {mark!r}"
            )
        else:
            problem = (
                f"but the decimal mark is {decimal!r}. Use that throughout, with no marks between "
                "thousands, or set `decimal`"
            )
        self._refuse(row, column, f"is {text!r}, {problem}")

    def _refuse(self, row: int, column: str, problem: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.lines[row]}: {column} {problem}.")


def refuse_near_misses(
    what: str, names: Iterable[str], optional: Sequence[str], synonyms: Mapping[str, str]
) -> None:
    """An optional name that is misspelt, or carries a unit, would be passed over silently."""
    for name in names:
        key = column_key(name)
        stem = re.split(r"[_(\[/]", key)[0]
        close = difflib.get_close_matches(key, optional, cutoff=0.8)
        meant = synonyms.get(stem) or next((x for x in optional if key.startswith(x)), None)
        if key not in optional and (meant := meant or next(iter(close), None)):
            raise InputError(
                f"{what} {name!r} would not be read. Name it {meant!r}, with values in SI units, "
                "or give it a name that is clearly different."
            )


def _look(name: str) -> str:
    """What is left without case, invisible characters, repeated spaces and a closing stop."""
    if not name.isascii():
        shown = unicodedata.normalize("NFKC", name)
        name = "".join(sign for sign in shown if unicodedata.category(sign) != "Cf")
    return " ".join(name.casefold().split()).rstrip(".,;: ")


def _plain(text: str) -> str:
    return text.replace("−", "-").replace(",", ".")


def _parsed(rows: list[str], places: list[int]) -> FloatArray:
    """Raises ValueError unless each of these cells is a finite number."""
    if not rows or not places:
        return np.empty((len(rows), len(places)))
    lines = (_plain(row).replace("\n", " ") for row in rows)
    values = np.loadtxt(lines, delimiter=_BETWEEN, comments=None, usecols=places, ndmin=2)
    if not np.isfinite(values).all():
        raise ValueError
    return values


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(_BETWEEN)]


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, str]]:
    """Line numbers and rows, without blank rows and comments."""
    lines = enumerate(text.split("\n"), 1)
    for line, row in lines:
        if '"' not in row:
            row = row.replace(delimiter, _BETWEEN)
        elif _END in (row := _unquoted(f"{path}, line {line}", row, lines, delimiter)):
            yield line, _END
            return
        first = row.partition(_BETWEEN)[0].strip()
        comment = first[:2] == "# " or (first == "#" and _BETWEEN not in row)
        if not comment and (first or row.strip()):
            yield line, row


def _unquoted(place: str, row: str, later: Iterator[tuple[int, str]], delimiter: str) -> str:
    """A quotation may take in later lines."""
    lines = itertools.chain([f"{row}\n"], (f"{line}\n" for _, line in later), [_END])
    try:
        return _BETWEEN.join(next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error as error:
        raise InputError(f"{place}: {error}. Save it as CSV.") from None


def _table(
    path: Path, header: list[str], records: Iterable[tuple[int, str]]
) -> tuple[list[str], list[str], list[int]]:
    """The header without its empty end, the rows below it, and their lines."""
    width = max(number for number, name in enumerate(header) if name) + 1
    header, longest, rows, lines = header[:width], max(header, key=len), [], []
    for line, row in records:
        if row is _END:
            raise InputError(f"{path}: a quotation mark from line {line} on is never closed.")
        extra = row.count(_BETWEEN) + 1 - width
        if extra > 0 and "".join(row.rsplit(_BETWEEN, extra)[1:]).strip():
            raise InputError(
                f"{path}, line {line}: it has more cells than the header's {width}. If its "
                "numbers have decimal commas, save the file with semicolons."
            )
        if longest in row and _cells(row)[:width] == header:
            raise InputError(f"{path}, line {line}: the header stands here again. Remove it.")
        rows.append(row if extra >= 0 else row + _BETWEEN * -extra)
        lines.append(line)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return header, rows, lines
