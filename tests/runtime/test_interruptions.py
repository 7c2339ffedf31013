"""Ctrl-C at any moment, forks, and threads that outlive the main one."""

import contextlib
import itertools
import sys

import numpy as np
import pytest
from helpers import run_python

import vkkit
from vkkit.runtime.execute import context

ADD = "layout(binding = 0) buffer X { uint x[]; }; void main() { x[0] += 1u; }"


def interruptions(work):
    """Runs `work` again and again, with a KeyboardInterrupt at each next place where Python would deliver one.

    Those are the start of a Python function and the return from a C one. It yields the exception, with its frames.
    """
    for place in itertools.count():
        passed = itertools.count()

        def interrupt(frame, event, _, place=place, passed=passed):
            ours = frame.f_globals["__name__"].startswith("vkkit.")
            if ours and event in ("call", "c_return") and next(passed) == place:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            work()
        except KeyboardInterrupt as error:
            sys.setprofile(None)
            yield error
        else:
            sys.setprofile(None)
            assert place > 10
            return


@pytest.mark.parametrize("block", [vkkit.record, vkkit.trace])
def test_no_block_stays_open(unguarded, block):
    kernel, x, before = vkkit.kernel(ADD), vkkit.zeros(1, np.uint32), context.current()

    def work():
        with block():
            kernel(x=x, groups=1)

    for _ in interruptions(work):
        assert context.current() is before
        assert x.numpy().shape == (1,)


def test_a_block_can_be_entered_by_hand_or_by_an_exit_stack():
    recording = vkkit.record()
    recording.__enter__()
    assert hasattr(recording, "__exit__")
    with pytest.raises(vkkit.Error, match="inside record"):
        vkkit.zeros(1).numpy()
    recording.__exit__(None, None, None)
    with contextlib.ExitStack() as stack:
        trace = stack.enter_context(vkkit.trace())
        vkkit.zeros(1)
    assert len(trace.steps) == 1


def test_earlier_work_is_neither_lost_nor_repeated(unguarded):
    """Calls share a command buffer, so an interrupted call or submission holds other calls' work."""
    kernel, total, x = vkkit.kernel(ADD), vkkit.zeros(1, np.uint32), vkkit.array([3, 1, 2])
    with vkkit.record() as pipeline:
        sums = vkkit.scan(x)

    def work():
        vkkit.scan(x)
        pipeline.run()
        sums.numpy()

    work()
    issued = 0
    for _ in interruptions(work):
        assert total.item() == issued
        for _ in range(3):  # the last of these are still held back when the next interruption comes
            kernel(x=total, groups=1)
        issued += 3
    assert (total.item(), sums.numpy().tolist()) == (issued, [3, 4, 6])


FORK = """
import os, signal, sys, warnings, numpy as np, vkkit
warnings.simplefilter("ignore")
{before}
if not (pid := os.fork()):
    signal.alarm(30)
    try:
        {child}
    except vkkit.DeviceError as error:
        print(error)
    sys.exit(3)
print("exit status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), vkkit.sort([2, 1]).numpy())
"""
BUSY = "y = vkkit.sort(np.arange(500_000, dtype='u4')); [vkkit.scan(y) for _ in range(5)]"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
@pytest.mark.parametrize(
    ("before", "child", "said"),
    [
        (BUSY, "pass", ""),
        (BUSY, "y.numpy()", "forked"),
        (BUSY, "y.device.synchronize()", "forked"),
        (BUSY, "vkkit.scan(y)", "forked"),
        ("vkkit.devices()", "vkkit.zeros(1)", "forked"),
        ("vkkit.scan", "print(vkkit.scan([4, 5]).numpy())", "[4 9]"),
    ],
    ids=["exit", "read", "wait", "call", "only listed", "never started"],
)
def test_a_forked_child_gets_a_clear_error_or_nothing(before, child, said):
    printed = run_python(FORK.format(before=before, child=child))
    assert said in printed
    assert "exit status 3 [1 2]" in printed


@pytest.mark.parametrize("before", ["", "import vkkit; vkkit.array(np.ones(1 << 21))"], ids=["unused", "used"])
@pytest.mark.parametrize("late", ["threading.Thread(target=after_main).start()", "atexit.register(work)"])
def test_transfers_work_after_the_main_script_has_ended(before, late):
    code = f"""if True:
        import atexit, threading, numpy as np
        {before}
        def work():
            import vkkit
            print("sum", vkkit.scan(np.ones(1 << 21, "u4")).numpy()[-1])
        def after_main():
            threading.main_thread().join()
            work()
        {late}"""
    assert f"sum {1 << 21}" in run_python(code)
