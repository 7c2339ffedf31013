"""The `%%glsl` cell magic. `%load_ext vkkit` registers it."""

import argparse
import keyword
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class

from vkkit.errors import CompileError
from vkkit.runtime.kernel import Kernel, kernel
from vkkit.views.literals import literal_or_text


@magics_class
class GlslMagics(Magics):
    @magic_arguments.magic_arguments()
    @magic_arguments.argument("name", help="the variable that gets the kernel")
    @magic_arguments.argument("config", nargs="*", metavar="KEY=VALUE", help="defaults for constants and macros")
    @magic_arguments.argument("--checked", action="store_true", help="make out-of-range buffer accesses harmless")
    @cell_magic
    def glsl(self, line: str, cell: str) -> Kernel:
        """Compiles the cell as a compute shader, like `name = vkkit.kernel(...)`."""
        given: argparse.Namespace = magic_arguments.parse_argstring(self.glsl, line)
        if not given.name.isidentifier() or keyword.iskeyword(given.name) or not all("=" in s for s in given.config):
            raise UsageError(f"Write %%glsl NAME [KEY=VALUE ...] [--checked]; got '{line}'.")
        config = {key: literal_or_text(value) for key, _, value in (one.partition("=") for one in given.config)}
        try:
            # The blank line stands for the magic's own, so that errors count lines as the editor does.
            compiled = kernel("\n" + cell, name=given.name, config=config, checked=given.checked)
        except CompileError as error:
            lines = f"CompileError: {error}".splitlines()
            error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]  # Python's frames would bury it
            raise
        assert self.shell is not None
        self.shell.user_ns[given.name] = compiled
        return compiled


def load_ipython_extension(shell: Any) -> None:
    shell.register_magics(GlslMagics)
