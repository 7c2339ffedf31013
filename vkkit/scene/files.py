"""What the readers of scene files share: finding and decoding the files that a scene names, and spotting damage."""

import itertools
import os
import re
import unicodedata
import urllib.parse
from pathlib import Path
from typing import BinaryIO

import charset_normalizer


def decoded(data: bytes, *encodings: str) -> tuple[str, str]:
    """A file's text and its encoding, which is one of `encodings` if any are given. Odd bytes do not disqualify it."""
    best = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=list(encodings)).best()
    return (str(best), best.encoding) if best else ("", "ascii")


def neighbour(folder: Path, name: str) -> Path | None:
    """The file that a scene in `folder` names, or None. It is looked for in that folder and below it, never outside."""
    for spelling in name.strip('"'), urllib.parse.unquote(name):
        parts = re.split(r"[\\/]+", spelling)
        # Exporters write their own machine's paths, so leading folders are dropped until what is left is found.
        for start in range(max(len(parts) - 16, 0), len(parts)):
            relative = Path(os.path.normpath("/".join(parts[start:])))
            if not relative.anchor and ".." not in relative.parts and (found := _in_any_case(folder, relative)):
                return found
    return None


def _in_any_case(place: Path, relative: Path) -> Path | None:
    for part in relative.parts:
        if os.path.exists(place / part):
            place /= part
        elif place.is_dir():
            place /= next((name for name in sorted(os.listdir(place)) if _folded(name) == _folded(part)), part)
            if not os.path.exists(place):
                return None
        else:
            return None
    return place if place.is_file() else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()  # macOS stores an accent apart from its letter


def refuse_stand_ins(start: bytes) -> None:
    """Raises if a file's first bytes are those of something that people download in a scene's place."""
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the scene. Run `git lfs pull`.")
    if re.match(rb"(?i)\s*<(!doctype|html)", start):
        raise ValueError("it is a web page, not the scene. Download the raw file.")


def refuse_converted(binary: BinaryIO) -> None:
    """Raises if the rest of a binary file has a CR before every LF, as one has that was copied as text."""
    ends = [line[-2:] for line in itertools.islice(binary, 64)][:-1]  # a line end may close a file that is whole
    if set(ends) == {b"\r\n"}:
        raise ValueError(
            "its binary data was damaged by line-end conversion (LF to CRLF), as by Git's autocrlf or a transfer in "
            "text mode. Copy it again as a binary file; in Git, mark it `binary` in .gitattributes."
        )
