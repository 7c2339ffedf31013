"""GLSL text with its includes spliced in, and a map from each line back to where it was written."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vkkit.runtime.watch import Files

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries the shaders inside the package; a checkout has them beside it.
SHADERS = _PACKAGE / "shaders" if (_PACKAGE / "shaders").is_dir() else _PACKAGE.parent / "shaders"

_COMMENT = r'("[^"\n]*")|//(?:[^\n]*\\\n)*[^\n]*|/\*(?s:.*?)\*/'  # or a string, which may look like one
_DIRECTIVE_OR_COMMENT = re.compile(rf"#(?:{_COMMENT}|\\\n|\w+|.)*|{_COMMENT}")
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+)[">]')
_VERSION = re.compile(r"^\s*#\s*version\b", re.MULTILINE)


def shipped(name: str) -> Path:
    """The file of one of vkkit's own shaders. Its name, such as "scan/scan.comp", leaves out the family's folder."""
    for path in SHADERS.glob(f"**/{name}"):
        return path
    raise FileNotFoundError(f"vkkit has no shader {name}. For a file of your own, use vkkit.kernel(path).")


def _without_comments(text: str) -> str:
    """Every line keeps its number, and a directive goes on after a comment of several lines."""

    def blanked(piece: re.Match[str]) -> str:
        line_end = "\\\n" if piece[0].startswith("#") else "\n"
        return re.sub(_COMMENT, lambda match: match[1] or " " + line_end * match[0].count("\n"), piece[0])

    return _DIRECTIVE_OR_COMMENT.sub(blanked, re.sub("\r\n?", "\n", text))


class Source:
    """One reading of a shader. Includes are looked for beside the including file, then among vkkit's shaders."""

    def __init__(self, origin: str | Path, label: str, folder: Path) -> None:
        self.lines: list[tuple[str, int, str]] = []  # file, line number, code without comments
        self.texts: dict[str, str] = {}  # each file as it was written
        self.paths = {label: origin if isinstance(origin, Path) else folder}
        self.is_shipped = isinstance(origin, Path) and origin.is_relative_to(SHADERS)
        self.files = Files()
        self._guards: dict[Path, str] = {}  # the macro for each file with #pragma once
        if isinstance(origin, Path):
            self._splice(self._read(origin), label, folder, (origin,))
        else:
            self._splice(origin.removeprefix("\ufeff"), label, folder, ())
        if not any(_VERSION.match(code) for _, _, code in self.lines):
            self.lines.insert(0, (label, 0, "#version 460"))
        self.text = "\n".join(code for _, _, code in self.lines) + "\n"
        self._words = set(re.findall(r"\w+", self.text))
        self._constants = set(re.findall(r"\bconstant_id\b[^;)]*\)[^;=]*?(\w+)\s*=", self.text))
        self._declared = set(re.findall(r"\bconst\s+\w+\s+(\w+)", self.text))
        self._macros = set(re.findall(r"\w+", " ".join(re.findall(r"#\s*(?:define\s+\w+|(?:el)?if.*)", self.text))))

    def mentions(self, name: str) -> bool:
        return name in self._words

    def has_constant(self, name: str) -> bool:
        return name in self._constants

    def declares(self, name: str) -> bool:
        return name in self._declared

    def has_macro(self, name: str) -> bool:
        """Whether it defines or tests the name, or uses it undeclared and it looks like a macro."""
        return name in self._macros or (name.isupper() and name in self._words and not self.declares(name))

    def macro_text(self, name: str, value: object) -> str | None:
        """A value as this shader would have written it. None leaves the macro undefined."""
        if isinstance(value, str):
            return value
        default = re.search(rf"#[ \t]*define[ \t]+{name}\b[ \t(]*([\w.+-]*)", self.text)
        written = default[1] if default else ""
        if isinstance(value, bool | np.bool_):
            # `#ifndef X`, `#define X 0` only gives X a default. Any other such test asks whether it is on.
            tests = "ifdef|if.*defined|elif.*defined" + ("" if written else "|ifndef")
            if not value and re.search(rf"#\s*(?:{tests})[\s(]+{name}\b", self.text):
                return None
            return str(bool(value)).lower() if written in ("true", "false") else str(int(value))
        if isinstance(value, int | np.integer) and re.fullmatch(r"[+-]?(\d+\.|\.\d|\d+e)[\d.e+-]*f?", written):
            return str(float(value))
        if isinstance(value, int | np.integer) and re.fullmatch(r"\d+[uU]", written):
            return f"{value}u"
        return str(value)

    def without_defaults(self, defines: Mapping[str, str | None]) -> str:
        """The text less its own `#define`s of these names, which would clash with the ones that are passed in."""
        redefined = re.findall(r"#\s*undef\s+(\w+)", self.text) if defines else ()  # those are no defaults
        if not (names := "|".join(re.escape(name) for name in defines if name not in redefined)):
            return self.text
        pattern = rf"^[ \t]*#[ \t]*define[ \t]+(?:{names})\b(?:.*\\\n)*.*"
        return re.sub(pattern, lambda match: "\n" * match[0].count("\n"), self.text, flags=re.MULTILINE)

    def _read(self, path: Path) -> str:
        self.files.add(path)
        return path.read_text(encoding="utf-8-sig", errors="replace")

    def _splice(self, text: str, label: str, folder: Path, parents: tuple[Path, ...]) -> None:
        self.texts[label] = text
        text, once = _ONCE.subn("", _without_comments(text))
        # Only the compiler knows which #include of a file is the first that is switched on, so it gets a guard.
        if guarded := once and parents and not _VERSION.search(text):
            guard = self._guards.setdefault(parents[-1], f"VKKIT_ONCE_{len(self._guards)}")
            self.lines += [(label, 1, f"#ifndef {guard}"), (label, 1, f"#define {guard}")]
        for number, code in enumerate(text.split("\n"), 1):
            if (include := _INCLUDE.match(code)) is None:
                # A #line would hide from errors and findings where a line really is.
                self.lines.append((label, number, "" if re.match(r"\s*#\s*line\b", code) else code))
                continue
            beside, ours = (folder / include[1]).resolve(), SHADERS / include[1]
            if not beside.is_file() and not (parents and parents[-1].is_relative_to(SHADERS)):
                self.files.add(beside)  # if it appears, it takes over
            path = beside if beside.is_file() else ours
            if not path.is_file():
                # Left to the compiler, since the line may be in a branch that is switched off.
                self.lines.append((label, number, f'#error "cannot find the include {include[1]}"'))
            elif path not in parents:
                self.paths[include[1]] = path
                self._splice(self._read(path), include[1], path.parent, (*parents, path))
        if guarded:
            self.lines.append((label, number, "#endif"))
