"""What earlier releases promised: their programs run, and what they stored opens."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_a_released_program_with_its_stored_files(device):
    pytest.importorskip("ipywidgets")
    folder = Path(os.environ["VKKIT_CONFIG_DIR"])
    folder.mkdir()
    (folder / "tuned.json").write_text((HERE / "tuned.json").read_text().replace("DEVICE", device.name))
    command = [sys.executable, HERE / "program.py", HERE.parent / "tuning/format-1.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "stored: blur {'tile': (16, 8)} 3",
        "tuned: [('scan', ('uint32',), 11, {'variant': 'blocks', 'local_size': 64, 'items': 4, 'polls': 4, "
        "'ticket': True, 'force_fallback': False})]",
        "tiles: 12",  # of 64 * 4 keys
    ]
