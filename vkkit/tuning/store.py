"""Sweep files: JSON Lines that are only ever appended to. docs/sweep-format.md is their definition."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

FORMAT = 1
Record = dict[str, Any]
_OPENING = '{"type":"sweep"'
_BEFORE_A_SWEEP = re.compile(r'\ufeff?(?=\{"type":"sweep","format")')


def _lines(file: Iterable[str]) -> Iterator[tuple[int, str]]:
    """`cat` puts a sweep on the unfinished last line of the file before, so a sweep starts a line wherever it is."""
    for number, text in enumerate(file, 1):
        for part in _BEFORE_A_SWEEP.split(text):
            yield number, part.removeprefix("\ufeff").strip()  # files that were joined have a byte-order mark each


def read(path: Path) -> list[tuple[int, Record]]:
    """The records, with their line numbers. A line that a dying process left unfinished is passed over."""
    records: list[tuple[int, Record]] = []
    broken = 0  # the number of the line before, if it did not parse
    with path.open(encoding="utf-8", errors="replace") as file:
        for number, line in _lines(file):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                if records or _OPENING.startswith(line[: len(_OPENING)]):
                    broken = number if line else broken
                    continue
                record = None
            if not isinstance(record, dict) or not (records or (record.get("type") == "sweep" and "format" in record)):
                raise ValueError(f"{path} is not a vkkit sweep file: see line {number}.")
            if record.get("type") == "sweep" and record.get("format") != FORMAT:
                raise ValueError(
                    f"{path}, line {number}, has format {record.get('format')!r}, but this vkkit reads format "
                    f"{FORMAT}. A newer vkkit may read it."
                )
            if broken and record.get("type") != "sweep":  # after a death, the next record starts a sweep
                warnings.warn(f"{path}, line {broken}, is not valid JSON and was left out.", stacklevel=1)
            broken = 0
            records.append((number, record))
    return records


def append(path: Path, records: Iterable[Record]) -> None:
    """In one write, so that the lines of two processes do not mingle."""
    text = "".join(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n" for record in records)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        unfinished = file.read(1) not in (b"", b"\n")
        file.write((b"\n" if unfinished else b"") + text.encode())


class Writer:
    """Follows a growing list of records. A file that cannot be written costs a warning, not the sweep."""

    def __init__(self, path: Path | None, records: list[Record]) -> None:
        self._path, self._records, self._written = path, records, 0

    def flush(self) -> None:
        if self._path and not os.path.exists(self._path):  # moved or deleted: a new file must start with the header
            self._written = 0
        waiting = self._records[self._written :]
        self._written += len(waiting)
        if self._path and waiting:
            try:
                append(self._path, waiting)
            except OSError as error:
                self._path = None
                warnings.warn(f"The sweep is not being saved ({error}). Keep it with sweep.save(path).", stacklevel=1)
