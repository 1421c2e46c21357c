"""Runs the commands in a JSON file, with parts small enough that toy inputs have several.

Process 1 is killed when it is about to save the part that $KILL_AT names.
"""

import json
import logging
import os
import signal
import sys
from pathlib import Path

from mt_torch.align import grids
from mt_torch.cli.main import app
from mt_torch.jobs import parts
from mt_torch.kernels.devices import BatchSize
from mt_torch.rescore import streaming as list_streaming
from mt_torch.system import inputs

SMALL_PARTS = [
    (grids, "_BATCH_CELLS", 500),
    (inputs, "_CHUNK_CHARACTERS", 60),
    (list_streaming, "_BLOCK_BYTES", 400),
]


def save_or_die(path, *contents, save=parts.save_tensors):
    if os.environ["RANK"] == "1" and path.stem == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    save(path, *contents)
    print("made", path.stem, flush=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    parts.save_tensors = save_or_die
    for module, name, size in SMALL_PARTS:
        setattr(module, name, BatchSize(size, size))
    for command in json.loads(Path(sys.argv[1]).read_text()):
        app(command, standalone_mode=False)
