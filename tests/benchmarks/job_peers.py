"""The programs that do the same jobs, as shell scripts. @name is one of the jobs' inputs.

A program with one thread runs as one process per thread, each on a part of the lines.
"""

import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.moses2 import Moses2

PRELUDE = """set -e
in_parts() {
  file=$1; shift; jobs=
  for k in $(seq $T); do split -n l/$k/$T "$file" | "$@" > part$k & jobs="$jobs $!"; done
  for job in $jobs; do wait $job; done
}
kenlm() { lmplz -o $1 -S 1G -T . < "$2" > lm.arpa; build_binary lm.arpa $3; }
"""
KENLM_MODULE = """
import sys, kenlm
model = kenlm.Model("peer.lm")
for line in sys.stdin:
    fields = line.split("|||")
    fields[2] += f"WordLM= {model.score(fields[1]):g} "
    sys.stdout.write("|||".join(fields))
"""
FASTCHRF = """
import itertools, sys, fastchrf
rows = (line.split(" ||| ") for line in sys.stdin)
lists = [[row[1] for row in group] for _, group in itertools.groupby(rows, lambda row: row[0])]
for hypotheses, matrix in zip(lists, fastchrf.pairwise_chrf(lists, lists)):
    print(max(zip(map(sum, matrix), hypotheses))[1])
"""
_INPUT = re.compile(r"@([\w./-]+)")
NEW_MODEL = "rm -rf model; "
MOSES2 = "moses2 -f moses2.ini -threads $T -search-algorithm 1"
MERT_START = r"printf '%s\n' '{}' '{}' '{}' > init.opt".format("0.3 " * 14, "0 " * 14, "1 " * 14)


class Peer(NamedTuple):
    name: str
    programs: str
    script: str
    setup: str | Callable = ""  # not timed

    def is_available(self, bench):
        return all(map(bench.peer, self.programs.split()))

    def reading(self, replacements):
        """The same peer, with other inputs in place of the named ones."""

        def replace(script):
            return _INPUT.sub(lambda name: f"@{replacements[name[1]]}", script)

        return self._replace(script=replace(self.script), setup=replace(self.setup))

    def time(self, bench, inputs):
        if callable(self.setup):
            self.setup(bench, inputs)
        elif self.setup:
            bench.time_process(_shell(bench, inputs, self.setup), repeats=1)
        return bench.time_process(_shell(bench, inputs, self.script), repeats=1)


def _shell(bench, inputs, script):
    folders = [os.environ.get("MT_TORCH_PEERS", ""), Path(sys.executable).parent]
    if moses_script := bench.peer("train-model.perl"):
        folders.append(Path(moses_script).parents[1] / "tokenizer")
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    script = _INPUT.sub(lambda name: shlex.quote(str(inputs[name[1]])), script)
    threads = [f"{name}={bench.threads}" for name in ("T", "RAYON_NUM_THREADS")]
    return ["env", f"PATH={path}", *threads, "sh", "-c", PRELUDE + script]


def _convert_for_moses2(bench, inputs):
    Moses2(bench, inputs["large/train.moses"])


_MOSES, _KENLM = "train-model.perl", "lmplz build_binary query"
_MOSES2, _TRAINED_LM = "moses2 CreateProbingPT build_binary", "kenlm 5 @large/train.fr peer.lm"

PEERS = {
    "translate": Peer("Moses2", _MOSES2, f"{MOSES2} -i @test.en", _convert_for_moses2),
    "translate, 100-best": Peer(
        "Moses2",
        _MOSES2,
        f"{MOSES2} -i @dev.en -n-best-list lists 100 distinct",
        _convert_for_moses2,
    ),
    "import-moses": Peer("Moses, loading", "moses", "cd @train.moses; moses -f moses.ini"),
    "align": Peer(
        "eflomal", "eflomal-align", "eflomal-align -s @train.en -t @train.fr -f f -r r --overwrite"
    ),
    "extract": Peer(
        "train-model.perl",
        _MOSES,
        "train-model.perl --first-step 4 --last-step 7 --root-dir . --corpus $PWD/c --f en --e fr "
        "--alignment-file $PWD/c --alignment align --reordering msd-bidirectional-fe "
        "--cores $T --parallel",
        f"{NEW_MODEL} mkdir model; cp @train.en c.en; cp @train.fr c.fr; cp @train.align c.align",
    ),
    "prune": Peer(
        "filter-model-given-input.pl",
        "filter-model-given-input.pl",
        "model=$PWD/model; cd @train.moses; filter-model-given-input.pl $model moses.ini @test.en",
        NEW_MODEL,
    ),
    "select": Peer(
        "KenLM", _KENLM, "kenlm 5 @train.fr peer.lm; in_parts @pool.fr query -v sentence peer.lm"
    ),
    "prepare": Peer(
        "tokenizer.perl, clean-corpus-n.perl",
        _MOSES,
        "tokenizer.perl -no-escape -l en < @train.raw.en > c.en & "
        "tokenizer.perl -no-escape -l fr < @train.raw.fr > c.fr; wait; "
        "clean-corpus-n.perl c en fr clean 1 100",
    ),
    "tokenize": Peer(
        "tokenizer.perl", _MOSES, "in_parts @text.raw.fr tokenizer.perl -no-escape -l fr"
    ),
    "detokenize": Peer("detokenizer.perl", _MOSES, "in_parts @text.fr detokenizer.perl -l fr"),
    "evaluate": Peer("sacrebleu", "", "sacrebleu @test.fr -i @test.out -m bleu chrf ter"),
    "lm train": Peer("lmplz, build_binary", _KENLM, "kenlm 5 @text.fr peer.lm"),
    "lm score": Peer("query", _KENLM, "in_parts @pool.fr query -v sentence peer.lm", _TRAINED_LM),
    "lm convert": Peer("build_binary", _KENLM, "build_binary @text.arpa peer.lm"),
    "rescore score, word LM": Peer(
        "kenlm module",
        f"python {_KENLM}",
        f"in_parts @test.nbest python -c {shlex.quote(KENLM_MODULE)}",
        _TRAINED_LM,
    ),
    "rescore tune": Peer(
        "extractor, mert",
        "extractor mert",
        "extractor -r @dev.fr -n @dev.nbest --scfile scores --ffile features; "
        "mert -d 14 -n 20 -r 1 --threads $T --scfile scores --ffile features --ifile init.opt",
        MERT_START,
    ),
    "rescore mbr": Peer("fastchrf", "python", f"python -c {shlex.quote(FASTCHRF)} < @dev.nbest"),
}
