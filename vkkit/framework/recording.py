"""`record()`. Its recordings can be exported, with the arrays named by argument trees."""

import os
from typing import Any

from vkkit.errors import RecordingError
from vkkit.runtime.execute import recording, stream


class Recording(recording.Recording):
    __doc__ = recording.Recording.__doc__

    def export(self, folder: str | os.PathLike[str], /, **arrays: Any) -> None:
        """Writes `*.spv`, `*.bin` and `manifest.json`, from which any Vulkan program can do what `run()` would.

        Keywords name the inputs and outputs, as in `export("sort", keys=x, result=y)`. Each is an `Array` or an image,
        or a container of them such as `Splats`. An earlier export in the folder is replaced; no other file is touched.
        """
        from vkkit.framework.export import files, manifest, work  # few programs export

        if self._state != "finished":
            raise RecordingError(
                "This recording's block has not finished, so there is nothing to export. "
                "Call export() after a block that raised no error."
            )
        stream.before_readback("export()", "Call it after the block.")
        if self.program is None:
            raise RecordingError("This recording holds no work to export. Call stages or kernels inside its block.")
        with self.program.device.lock:
            files.replace_export(folder, *manifest.describe(work.Work(self.program, self._made, self._stages, arrays)))


def record() -> Recording:
    """`with vkkit.record() as pipeline:` chains stages and kernels into one submission that can be replayed."""
    return Recording()
