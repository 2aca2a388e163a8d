"""Tables in CSV, as people and spreadsheets save them. The one reader of all such files."""

import csv
import difflib
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from clln.errors import InputError, listed
from clln.spec import FloatArray, read_text

_DELIMITERS = ",;\t|"
_END = "\uffff"  # a last row, which an open quotation swallows along with all others
_TITLE_LINES = 100
_NUMBER = re.compile(r"[+−-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+−-]?\d+)?", re.ASCII)
_NOT_IN_NUMBERS = re.compile(r"[^0-9.,eE+\t-]")
_MISSING = re.compile(r"NA|(?i:#?n/a|nan|null|<na>|\?|#[a-z/0]+[!?])")
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    found: Sequence[str]  # the columns that were asked for
    rows: list[list[str]]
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
        text, nearest = read_text(path), (0, list[str]())
        # NumPy's savetxt writes the header as a comment.
        for body, delimiter in itertools.product([text, text.removeprefix("# ")], _DELIMITERS):
            records = _records(path, body, delimiter)
            for _, cells in itertools.islice(records, _TITLE_LINES):
                for names in choices:
                    matches = len(set(map(column_key, names)) & set(map(column_key, cells)))
                    if matches == len(set(map(column_key, names))):
                        return cls._from(path, cells, names, list(records), delimiter, decimal)
                    nearest = max(nearest, (matches, cells), key=lambda x: (x[0], len(x[1])))
        seen = (
            f" The nearest line has {listed(nearest[1])}." if nearest[0] or nearest[1][1:] else ""
        )
        raise InputError(f"{path} has no header with the columns {listed(choices[0])}.{seen}")

    @classmethod
    def _from(
        cls,
        path: Path,
        header: list[str],
        found: Sequence[str],
        records: list[tuple[int, list[str]]],
        delimiter: str,
        decimal: str | None,
    ) -> Self:
        line, last = records.pop() if records else (1, [])
        if last != [_END]:
            raise InputError(f"{path}: a quotation mark from line {line} on is never closed.")
        if not records:
            raise InputError(f"{path} has a header but no rows.")
        width = max(number for number, name in enumerate(header) if name) + 1
        for line, cells in records:
            if any(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: it has more cells than the header's {width}. If its "
                    "numbers have decimal commas, save the file with semicolons."
                )
            if cells[:width] == header[:width]:
                raise InputError(f"{path}, line {line}: the header stands here again. Remove it.")
        rows = [(cells + [""] * width)[:width] for _, cells in records]
        return cls(path, header[:width], found, rows, [r[0] for r in records], delimiter, decimal)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)

    def refuse_near_misses(self, optional: Sequence[str], synonyms: Mapping[str, str]) -> None:
        refuse_near_misses(f"{self.path}: the column", self.header, optional, synonyms)

    def texts(self, column: str, optional: bool = False) -> list[str]:
        places = [
            number
            for number, name in enumerate(self.header)
            if column_key(name) == column_key(column)
        ]
        if len(places) != 1:
            raise InputError(f"{self.path} has {len(places)} columns named {column!r}. Keep one.")
        cells = [row[places[0]] for row in self.rows]
        if not optional and "" in cells:
            self._refuse(cells.index(""), column, "is missing. Fill it in, or remove the row")
        return cells

    def names(self, *columns: str) -> list[list[str]]:
        """Cells that name things. Two spellings of one name would silently be two things."""
        cells, spellings = list(map(self.texts, columns)), dict[str, str]()
        for column, texts in zip(columns, cells, strict=True):
            for row, text in enumerate(texts):
                if _MISSING.fullmatch(text):
                    self._refuse(
                        row, column, f"is {text!r}, a missing value. Fill it in, or remove the row"
                    )
                look = unicodedata.normalize("NFKC", text).casefold()
                if (other := spellings.setdefault(look, text)) != text:
                    self._refuse(
                        row,
                        column,
                        f"is {text!r}, and elsewhere {other!r}. Spell them alike, or rename one",
                    )
        return cells

    def classes(self, column: str) -> list[str] | FloatArray:
        """As numbers if all are, so that they sort as numbers."""
        [cells] = self.names(column)
        return self.numbers([column])[:, 0] if all(map(_NUMBER.fullmatch, cells)) else cells

    def numbers(self, columns: Sequence[str], optional: bool = False) -> FloatArray:
        """As (row, column). An empty cell is an error, or NaN if `optional`; it is never zero."""
        cells = {name: self.texts(name, optional) for name in columns}
        values, marks = np.empty((len(self.rows), len(columns))), set[str]()
        for number, column in enumerate(columns):
            text = "\t".join(cells[column]).replace("−", "-")
            marks.update(mark for mark in ".," if mark in text)
            plain = [cell or "nan" for cell in text.replace(",", ".").split("\t")]
            try:
                if _NOT_IN_NUMBERS.search(text):
                    raise ValueError
                values[:, number] = np.array(plain, dtype=np.float64).reshape(len(self.rows))
            except ValueError:
                row, cell = next(
                    x for x in enumerate(cells[column]) if x[1] and not _NUMBER.fullmatch(x[1])
                )
                self._refuse(row, column, f"is {cell!r}. Write a plain number, with no unit")
            if np.isinf(values[:, number]).any():
                self._refuse(int(np.isinf(values[:, number]).argmax()), column, "is too large")
        self._check_decimal_mark(cells, marks)
        return values

    def _check_decimal_mark(self, cells: Mapping[str, list[str]], marks: set[str]) -> None:
        """All numbers share one mark. 1,234 alone does not show whether it is one or a thousand."""

        def marked() -> Iterator[tuple[int, str, str, str]]:
            for column, texts in cells.items():
                for row, text in enumerate(texts):
                    yield from ((row, column, text, mark) for mark in marks if mark in text)

        shown = (mark for *_, text, mark in marked() if not _THOUSANDS.fullmatch(text))
        decimal = self.decimal or next(shown, "." if self.delimiter == "," else None)
        if marks <= {decimal}:
            return
        row, column, text, mark = next(cell for cell in marked() if cell[3] != decimal)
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


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and cells, without blank rows and comments."""
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if any(cells) and not (
                cells[0].startswith("# ") or (cells[0] == "#" and len(cells) == 1)
            ):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from None
