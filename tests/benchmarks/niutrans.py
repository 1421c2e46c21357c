"""NiuTrans' BTG decoder with its default settings, trained on the same tokens and links."""

import re
from pathlib import Path

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import write_links
from mt_torch.corpus.lines import write_lines
from mt_torch.tensors.text import Text


def time_niutrans(bench, source, target, lines):
    """Seconds after loading to translate the tokenized `lines`; None without the program."""
    decoder = bench.peer("NiuTrans.Decoder")
    if decoder is None:
        return None
    root, folder = Path(decoder).parent.parent, bench.folder / "niutrans"
    if not (folder / "config").exists():
        _train(bench, root, folder, source, target)

    def decode(sentences):
        write_lines(folder / "input", sentences)
        options = f"-decoding {folder}/input -config {folder}/config -output {folder}/output"
        command = f"{decoder} {options} -nbest 1 -nthread {bench.threads}"
        return bench.time_process([*_in_tree(root), *command.split()]).seconds

    return decode(lines) - decode(lines[:1])


def _in_tree(root):
    return ["env", "-C", root / "scripts", f"LD_LIBRARY_PATH={root}/lib"]


def _train(bench, root, folder, source, target):
    write_lines(folder / "source", source)
    write_lines(folder / "target", target)
    sides = Text.from_lines(source), Text.from_lines(target)
    write_links(folder / "links", Aligner.fit(*sides).align(*sides, "grow-diag-final-and"))
    for script in (
        f"NiuTrans-phrase-train-model.pl -tmdir {folder}/ "
        f"-s {folder}/source -t {folder}/target -a {folder}/links",
        f"NiuTrans-training-ngram-LM.pl -ngram 5 "
        f"-corpus {folder}/target -vocab {folder}/lm.vocab -lmbin {folder}/lm.trie.data",
    ):
        bench.time_process([*_in_tree(root), "perl", *script.split()], repeats=1)
    config = (root / "config/NiuTrans.phrase.config").read_text(errors="replace")
    config = config.replace("../sample-data", str(folder))
    (folder / "config").write_text(re.sub(r'(param="ngram"\s+value=)"3"', r'\1"5"', config))
