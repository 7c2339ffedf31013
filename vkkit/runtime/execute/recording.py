"""Record once, replay with new contents."""

from types import TracebackType

from vkkit.errors import RecordingError
from vkkit.runtime.array import allocate
from vkkit.runtime.execute import context as stream
from vkkit.runtime.execute.commands import Command, Copy
from vkkit.runtime.execute.program import Program, flatten, written_by


class Recording:
    """The work of a `with vkkit.record()` block. Leaving the block runs it once; `run()` runs it again.

    Host values are frozen into it. The contents of arrays are not: write to them between runs.
    With `readbacks`, the block may read results; the work then runs as far as needed, and what the host
    made of it is frozen too. That suits timing, but a replay on other contents could be wrong.
    """

    def __init__(self, *, readbacks: bool = False) -> None:
        self._batch = stream.Batch(recorded=True, readbacks=readbacks)
        self._state = "new"
        self.program: Program | None = None

    def __repr__(self) -> str:
        return f"<Recording of {len(flatten(self.commands))} steps>"

    @property
    def commands(self) -> list[Command]:
        return self.program.commands if self.program else []

    def __enter__(self) -> "Recording":
        if self._state != "new":
            raise RecordingError("A recording is made once. Call run() to replay it, or record() for a new one.")
        if stream.recording() is None:
            stream.before_readback("record()", "")  # an enclosing stage's work comes first
        self._state = "open"
        self._token = stream.current.set(self._batch)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        stream.current.reset(self._token)
        batch, self._batch = self._batch, stream.Batch()
        self._state = "failed" if kind else "finished"
        if kind or batch.device is None:
            return
        self.program = Program(batch.device, self._resets(batch) + batch.commands)
        if batch.started:
            batch.flush()
        else:
            self.run()

    @staticmethod
    def _resets(batch: stream.Batch) -> list[Command]:
        """An array that the block made from host data and then changed starts every run as it started the first."""
        written = written_by(batch.commands)
        resets: list[Command] = []
        for upload in batch.uploads:
            if upload.storage in written:
                pristine = allocate(upload.device, upload.full_shape, upload.dtype)
                upload.device.queue.submit([Copy(upload, pristine)])
                upload.storage.pristine = pristine
                resets.append(Copy(pristine, upload))
        return resets

    def run(self) -> None:
        """Runs it in one submission and waits. Inside another `record()` block, it becomes part of that."""
        if self._state != "finished":
            raise RecordingError("This recording's block did not finish, so there is nothing to run. Record it first.")
        if self.program is None:
            return
        if outer := stream.recording():
            for command in self.commands:
                outer.add(self.program.device, command)
        else:
            stream.before_readback("run()", "")
            self.program.run()


def record() -> Recording:
    """`with vkkit.record() as pipeline:` chains stages and kernels into one submission that can be replayed."""
    return Recording()
