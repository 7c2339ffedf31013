"""`tune_on`: sweeps on the devices of a Dask cluster.

Dask only carries the calls. A Dask worker holds a `Worker` for each device, so a bad config cannot harm the cluster.
"""

import contextlib
import dataclasses
import hashlib
import inspect
import os
import platform
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from vkkit.errors import DeviceError
from vkkit.framework.stage import Stage
from vkkit.runtime.compile.compiler import cache_folder
from vkkit.runtime.execute import selection
from vkkit.tuning import tune
from vkkit.tuning.request import Request
from vkkit.tuning.results import Config
from vkkit.tuning.rig import Step
from vkkit.tuning.tuner import Tuner, UnreachableError
from vkkit.tuning.workers import Link, RigDiedError, Worker, address_of, warn_again
from vkkit.version import __version__

PATIENCE = 30.0  # seconds for a Dask worker to come back, before its device is given up
_POLL_SECONDS = 0.5


class Offer(NamedTuple):
    """A device that a Dask worker can reach."""

    kind: tuple[str, str, int]  # its name, driver and subgroup size
    card: str  # its machine, and which of that machine's it is
    address: tuple[int, str]


def _offers(version: str) -> list[Offer]:
    """On a Dask worker: the device that VKKIT_DEVICE names; else every GPU; else the software device."""
    if version != __version__:
        raise DeviceError(f"It has vkkit {__version__}, not {version}.")
    usable = [one for one in selection.devices() if not one.lacks]
    chosen = [selection.device()] if os.environ.get("VKKIT_DEVICE") else [one for one in usable if not one.software]
    return [
        Offer((one.name, one.driver, one.subgroup_size), f"{platform.node()}/{_short(one)}", address_of(one))
        for one in chosen or usable[:1]
    ]


def _short(device: Any) -> str:
    return hashlib.sha256(bytes(device.limits["deviceUUID"])).hexdigest()[:6]


def _survey(client: Any) -> dict[str, Any]:
    """Each Dask worker's offers, or the exception that it raised."""
    return dict(client.run(_offers, __version__, on_error="return"))


class _Seat:
    """On a Dask worker: one device's worker process, and the lock that keeps other jobs off the device.

    Dask drops it when its client has gone, and the system frees the lock if the Dask worker dies.
    """

    def __init__(self, job: bytes, offer: Offer, timeout: float | None) -> None:
        self._worker = Worker(job, offer.address, timeout)
        self._lock = FileLock(cache_folder() / "locks" / offer.card.replace("/", "-"), thread_local=False)

    def claim(self) -> bool:
        with contextlib.suppress(Timeout):
            self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def call(self, name: str, *arguments: Any) -> Any:
        if not self._lock.is_locked:  # Dask has made this anew, for a worker that came back at the same address
            raise DeviceError("It has been restarted.")
        from distributed import get_worker

        task, done = get_worker().state.tasks[get_worker().get_current_task()], threading.Event()

        def watch() -> None:
            """Dask cannot stop a running task whose client has gone. It only marks it."""
            while not done.wait(_POLL_SECONDS):
                if task.state == "cancelled":
                    self.close()

        threading.Thread(target=watch, daemon=True).start()
        try:
            return self._worker.call_quietly(name, *arguments)
        except Exception as error:  # as a result: Dask would log it as its own failure
            return error
        finally:
            done.set()

    def close(self) -> None:
        self._worker.close()
        self._lock.release(force=True)


def _close(key: str, dask_worker: Any) -> None:
    dask_worker.data[key].close()


@dataclasses.dataclass
class _Message:
    """Dask looks inside lists and dicts for its own keys, but not inside this."""

    name: str
    arguments: tuple[Any, ...]

    def __call__(self, seat: _Seat) -> Any:
        return getattr(seat, self.name)(*self.arguments)


class Remote(Link):
    """The link to one card, through any Dask worker that can reach it."""

    def __init__(self, client: Any, offer: Offer, job: bytes, timeout: float | None) -> None:
        self.card, self._client, self._offer, self._job, self._timeout = offer.card, client, offer, job, timeout
        self._seat: Any = None  # a future
        self._holder, self._claimed, self._closed = "", False, False
        self._missing_since: float | None = None

    def claim(self) -> bool:
        if self._closed:
            raise UnreachableError("The sweep was stopped.")
        trouble = ""
        try:
            if not self._claimed and (self._seat or self._find_a_seat()):
                self._claimed = self._send("claim")
        except RigDiedError as death:
            trouble = death.reason
        self._missing_since = None if self._seat else self._missing_since or time.monotonic()
        if self._missing_since and time.monotonic() >= self._missing_since + PATIENCE:
            raise UnreachableError(f"No Dask worker has reached {self.card} for {PATIENCE:g} s. {trouble}".strip())
        return self._claimed

    def _find_a_seat(self) -> bool:
        found = [
            (holder, offer)
            for holder, offers in _survey(self._client).items()
            if isinstance(offers, list)
            for offer in offers
            if offer[:2] == self._offer[:2]
        ]
        if not found:
            return False
        self._holder, offer = found[self._offer.address[0] % len(found)]  # a machine's GPUs spread over its workers
        with self._watching():
            job = self._client.scatter(self._job, workers=[self._holder], hash=False)
            self._seat = self._submit(partial(_Seat, offer=offer, timeout=self._timeout), job)
        return True

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"vkkit-{os.urandom(8).hex()}"
        return self._client.submit(function, *arguments, key=key, workers=[self._holder], pure=False)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask has many ways to say that a worker has gone
            self._seat, self._claimed = None, False
            raise RigDiedError(Step(), f"Its Dask worker failed ({error!r}).", certain=False) from None

    def _send(self, name: str, *arguments: Any) -> Any:
        with self._watching():
            future = self._submit(_Message(name, arguments), self._seat)
            # A task that is tied to a worker that has died would wait for ever.
            while True:
                with contextlib.suppress(TimeoutError):
                    return future.result(_POLL_SECONDS)
                if self._closed or self._holder not in self._client.nthreads():
                    raise ConnectionError("It has gone.")

    def call(self, name: str, *arguments: Any) -> Any:
        answer = self._send("call", name, *arguments)
        if isinstance(answer, Exception):
            raise answer
        warn_again(answer[1])
        return answer[0]

    def close(self) -> None:
        """Even while a call hangs, since this takes none of the Dask worker's threads."""
        self._closed, seat, self._seat = True, self._seat, None
        if seat:
            with contextlib.suppress(Exception):
                self._client.run(_close, seat.key, workers=[self._holder])


def _links(client: Any, offers: Sequence[Offer], request: Request) -> list[Remote]:
    job = tune.job_of(request)
    return [Remote(client, offer, job, request.timeout) for offer in offers]


def _kinds(client: Any) -> list[list[Offer]]:
    """The cluster's cards, by kind."""
    if not all(hasattr(client, name) for name in ("run", "submit", "nthreads")):
        raise TypeError(f"tune_on takes a dask.distributed.Client, and then a stage; got {client!r}.")
    kinds: dict[Any, dict[str, Offer]] = {}
    for holder, offers in _survey(client).items():
        if isinstance(offers, BaseException):
            warnings.warn(f"The Dask worker {holder} is left out. {type(offers).__name__}: {offers}", stacklevel=3)
        for offer in offers if isinstance(offers, list) else ():
            kinds.setdefault(offer.kind, {})[offer.card] = offer
    if not kinds:
        raise DeviceError("No worker of this Dask cluster has vkkit and a Vulkan device. See client.wait_for_workers.")
    return [list(kinds[kind].values()) for kind in sorted(kinds)]


class _Job(threading.Thread):
    """The sweeps of one kind of device, one size after another."""

    def __init__(self, requests: list[Request], configs: list[Config]) -> None:
        super().__init__(name="vkkit-sweep", daemon=True)
        self._requests, self._configs = requests, configs
        self.tuners: list[Tuner] = []
        self.doing, self.stopped = "starting, once a device is free", False
        self.error: Exception | None = None
        self._links: Sequence[Any] = ()

    def run(self) -> None:
        try:
            for request in self._requests:
                with tune.links_for(request) as self._links:
                    if self.stopped:
                        return
                    self.tuners.append(Tuner(request, self._configs, self._links))
                    self.tuners[-1].run(partial(setattr, self, "doing"))
        except Exception as error:
            self.error = error

    def stop(self) -> None:
        self.stopped = True
        for tuner in self.tuners:
            tuner.stopped = True
        for link in self._links:
            link.close()


def tune_on(client: Any, stage: Stage, /, *args: Any, **keywords: Any) -> list[Any]:
    """`tune` on the devices of a Dask cluster, with the same keywords. Returns a sweep for each kind of device.

    Devices of one kind share the grid. Configs always run in worker processes, but only `timeout` ends one that hangs.
    The stage and its input travel from here, and the samples come back as they are taken. This machine needs no GPU.
    """
    names = [name for name, one in inspect.signature(tune.tune).parameters.items() if one.kind is one.KEYWORD_ONLY]
    own = {name: keywords.pop(name, None) for name in names}
    each, configs = tune.requests_of(stage, args, keywords, own.pop("arguments"), **own)
    kinds, requests = _kinds(client), list(each)
    jobs = []
    for offers in kinds:
        cluster, count = partial(_links, client, offers), len(kinds) * len(requests)
        own_requests = [dataclasses.replace(one, cluster=cluster, sweeps=count, known={}) for one in requests]
        jobs.append(_Job(own_requests, configs))

    def sweeps() -> list[Any]:
        return [tune.gathered([tuner.sweep for tuner in job.tuners]) for job in jobs if job.tuners]

    try:
        total = len(kinds) * len(requests) * min(len(configs), own["trials"] or len(configs))
        with tune.progress_bar(stage.name, total, own["progress"]) as show:
            for job in jobs:
                job.start()
            while running := [job for job in jobs if job.is_alive()]:
                running[0].join(0.1)
                show([tuner for job in jobs for tuner in job.tuners], "; ".join(job.doing for job in running))
    except KeyboardInterrupt as error:
        tune.keep_results(error, "sweeps", sweeps(), requests[0].path)
        raise
    finally:
        for job in jobs:
            job.stop()
    for offers, job in zip(kinds, jobs, strict=True):
        if job.error and not sweeps():
            raise job.error
        if job.error:  # the other kinds' sweeps, and this one's so far, are still worth having
            warnings.warn(f"The sweep on {offers[0].kind[0]} ended early. {job.error}", stacklevel=2)
    return sweeps()
