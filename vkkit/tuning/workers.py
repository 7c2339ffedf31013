"""Where a sweep's rig lives: in this process, or in a worker process that may hang or crash in its place."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from typing import Any

from vkkit.errors import DeviceError, DeviceLostError
from vkkit.framework.stage import Stage
from vkkit.runtime.execute import selection
from vkkit.runtime.vulkan.device import Device
from vkkit.tuning.rig import Rig, Step
from vkkit.tuning.workload import Workload

_FROM_OUTSIDE = ("SIGKILL", "SIGTERM")  # as when the system runs out of memory, or somebody ends the process
_LINGERING = 20  # seconds for which a driver may hold on to a process that was ended, before that is a mishap
_starting = threading.Lock()


class RigDiedError(Exception):
    """The rig was lost in `step`. Unless the cause is `certain` to lie in that, it gets another try."""

    def __init__(self, step: Step, reason: str, certain: bool = True, timeout: float | None = None) -> None:
        super().__init__(step, reason, certain, timeout)
        self.step, self.reason, self.certain, self.timeout = step, reason, certain, timeout


class Link(ABC):
    """The tuner's way to one device's rig."""

    card = ""  # tells the device from others of its kind
    recovers = True  # whether a rig that died is followed by a new one

    def claim(self) -> bool:
        """Whether the device is ours. It does not wait."""
        return True

    @abstractmethod
    def call(self, name: str, *arguments: Any) -> Any:
        """Calls a method of the rig."""

    @abstractmethod
    def close(self) -> None: ...


class Here(Link):
    """A rig in this process."""

    recovers = False

    def __init__(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._latest = latest = [Step()]  # a callback that held `self` would keep the input on the device
        self._rig = Rig(Workload(stage, args, kwargs, hashing=True), lambda step: latest.__setitem__(0, step))

    def call(self, name: str, *arguments: Any) -> Any:
        self._latest[0] = Step()
        try:
            return getattr(self._rig, name)(*arguments)
        except DeviceLostError as error:
            raise RigDiedError(self._latest[0], f"DeviceLostError: {error}") from None

    def close(self) -> None:
        vars(self).pop("_rig", None)


def address_of(device: Device) -> tuple[int, str]:
    """How a worker process finds the same device."""
    return [one.physical for one in selection.devices()].index(device.physical), device.name


class Worker(Link):
    """A rig in a process of its own, which starts when it is needed, and again after it has died.

    `job` is a pickle of the stage, its arguments and its keywords. No step of a config may outlast `timeout`.
    """

    def __init__(self, job: bytes, address: tuple[int, str], timeout: float | None) -> None:
        self._job, self._address, self._timeout = job, address, timeout
        self._expected: bytes | None = None  # the reference's result, so that no later process computes it again
        self._process: Any = None
        self._end: Any = None

    def call(self, name: str, *arguments: Any) -> Any:
        value, said = self.call_quietly(name, *arguments)
        warn_again(said)
        return value

    def call_quietly(self, name: str, *arguments: Any) -> tuple[Any, list[tuple[str, type[Warning]]]]:
        """Gives the warnings too."""
        said: list[tuple[str, type[Warning]]] = []
        try:
            if not self._end:
                self._start()
                self._expected = self._ask(said, "open", self._job, self._address, self._expected) or self._expected
            return self._ask(said, name, *arguments), said
        except BaseException:  # after Ctrl-C too, its reply would be taken for the next call's
            self.close()
            raise

    def _start(self) -> None:
        from loky.backend import get_context  # slow to import. Unlike "spawn", it does not run the user's script again.

        if self._process:
            self._process.join(_LINGERING)
            if self._process.is_alive():  # its work would slow the next configs, which would get the blame
                raise RigDiedError(Step(), "The driver has not let go of the worker process that hung.")
        (self._pipe, theirs), (lifeline, held) = multiprocessing.Pipe(), multiprocessing.Pipe(duplex=False)
        process = get_context("loky").Process(target=_serve, args=(theirs, lifeline), name="vkkit-worker", daemon=True)
        this = multiprocessing.current_process()
        # A daemon, such as Dask's worker, may have no children, lest they outlive it. Ours do not.
        with _starting, theirs, lifeline:
            daemon, this.daemon = this.daemon, False
            try:
                process.start()
            finally:
                this.daemon = daemon
        self._process, self._end = process, weakref.finalize(self, _stop, process, self._pipe, held)

    def _ask(self, said: list[Any], *message: Any) -> Any:
        step = Step()
        try:
            self._pipe.send(message)
            while self._pipe.poll(self._timeout if step.numbers else None):
                kind, value = pickle.loads(self._pipe.recv_bytes())
                if kind == "step":
                    step = value
                elif kind == "warning":
                    said.append(value)
                else:
                    break
            else:
                reason = f"TimeoutError: {step.doing} it took more than {self._timeout:g} s."
                raise RigDiedError(step, reason, timeout=self._timeout)
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            how = next((one.name for one in signal.Signals if one == -code), f"exit status {code}")
            when = step.doing and f" while {step.doing}{' it' if step.numbers else ''}"
            reason = f"The worker process ended with {how}{when}."
            raise RigDiedError(step, reason, certain=how not in _FROM_OUTSIDE) from None
        if isinstance(value, DeviceLostError):
            raise RigDiedError(step, f"DeviceLostError: {value}")
        if kind == "error":
            raise value
        return value

    def close(self) -> None:
        end, self._end = self._end, None
        if end:
            end()


def warn_again(said: Sequence[tuple[str, type[Warning]]]) -> None:
    for message, category in said:
        warnings.warn_explicit(message, category, "vkkit", 1)


def _stop(process: Any, *pipes: Any) -> None:
    for pipe in pipes:
        pipe.close()
    process.terminate()
    process.join(5)  # a driver may hold a process for as long as its device is hung


def _serve(pipe: Any, lifeline: Any) -> None:
    """The worker process. Nothing is sent on `lifeline`, whose other end closes with the tuner's process."""
    import cloudpickle

    from vkkit.framework import pickling

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the tuner, which then ends this
    if sys.platform == "linux":  # SIGIO then ends this, even if a hung call holds the lock that `listen` needs
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    inbox: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
    sending = threading.Lock()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                inbox.put(pipe.recv())
        os._exit(0)  # the tuner's process is gone, however it went, and the main thread may be hung

    def send(kind: str, value: Any) -> None:
        data = cloudpickle.dumps((kind, value))
        with sending:
            pipe.send_bytes(data)

    def warn(message: Any, category: type[Warning], *_: Any) -> None:
        send("warning", (str(message), category if category.__module__ == "builtins" else UserWarning))

    threading.Thread(target=listen, daemon=True).start()
    warnings.showwarning = warn  # type: ignore[assignment]
    while True:
        name, *arguments = inbox.get()
        try:
            if name == "open":
                send("step", Step("loading the stage and computing its reference"))
                workload = _workload(*arguments)
                rig = Rig(workload, lambda step: send("step", step))
                send("done", None if arguments[-1] else pickling.dumps(workload.expected))
            else:
                send("done", getattr(rig, name)(*arguments))
        except Exception as error:
            error.add_note(f"In the worker process:\n{''.join(traceback.format_tb(error.__traceback__))}")
            send("error", _portable(error))


def _workload(job: bytes, address: tuple[int, str], expected: bytes | None) -> Workload:
    place, name = address
    if [one.name for one in selection.devices()[place : place + 1]] != [name]:
        raise DeviceError(f"The worker process does not have {name}. Has a variable such as VKKIT_PROFILE changed?")
    selection.device(place)
    stage, args, kwargs = pickle.loads(job)
    return Workload(stage, args, kwargs, hashing=True, expected=pickle.loads(expected) if expected else None)


def _portable(error: Exception) -> Exception:
    """Many exceptions do not survive pickling, such as those of a notebook's own classes."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)))
