"""Builds and tunes a Moses system from tokenized text, timing each stage."""

import shutil
from pathlib import Path

from mt_torch.corpus.lines import read_lines, write_lines

PROGRAMS = ["eflomal-align", "train-model.perl", "lmplz", "build_binary", "mert-moses.pl", "moses"]


def time_moses_pipeline(bench, reference):
    """Seconds by stage for the corpus in the folder `reference`; None without the programs."""
    if not all(map(bench.peer, PROGRAMS)):
        return None
    eflomal, train_model, lmplz, build_binary, mert, moses = map(bench.peer, PROGRAMS)
    root = bench.folder / "moses"
    shutil.rmtree(root, ignore_errors=True)
    for side in ("en", "fr"):
        write_lines(root / f"train.{side}", read_lines(reference / f"train.{side}.xz"))
    # Symmetrizing is not timed: the reference system's alignment takes the place of its result.
    write_lines(root / "train.align", read_lines(reference / "train.align.xz"))
    stages = {
        "word alignment": [
            f"{eflomal} -s {root}/train.en -t {root}/train.fr -f {root}/forward -r {root}/reverse"
        ],
        "language model": [
            f"{lmplz} -o 5 -S 1G --text {root}/train.fr --arpa {root}/lm.arpa",
            f"{build_binary} {root}/lm.arpa {root}/lm.bin",
        ],
        "phrase table": [
            f"{train_model} --first-step 4 --root-dir {root} --model-dir {root} "
            f"--corpus {root}/train --f en --e fr --alignment-file {root}/train --alignment align "
            f"--reordering msd-bidirectional-fe --lm 0:5:{root}/lm.bin:8 "
            f"--cores {bench.threads} --parallel"
        ],
        "tuned weights": [
            f"{mert} {reference}/dev2010.en {reference}/dev2010.fr {moses} {root}/moses.ini "
            f"--mertdir {Path(moses).parent} --working-dir {root}/mert --maximum-iterations 10 "
            f"--threads {bench.threads} --return-best-dev --predictable-seeds"
        ],
    }
    search = f"-threads {bench.threads} -search-algorithm 1 -cube-pruning-pop-limit 200"
    seconds = dict.fromkeys(stages, 0.0)
    for stage, commands in stages.items():
        for command in commands:
            flags = ["--decoder-flags", search] if command.startswith(mert) else []
            seconds[stage] += bench.time_process(command.split() + flags, repeats=1).seconds
    return seconds
