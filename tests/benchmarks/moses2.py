"""Moses2 at its fastest: a binary LM, and a probing table that carries the reordering scores."""

import re
import subprocess

from mt_torch.corpus.lines import read_lines, write_lines


class Moses2:
    def __init__(self, bench, reference):
        """Convert the text system in the folder `reference`, once."""
        self.bench, self.configuration = bench, bench.folder / "moses2.ini"
        if self.configuration.exists():
            return
        rows = (line.split(" ||| ") for line in read_lines(reference / "reordering-table.gz"))
        reordering = {(source, target): scores for source, target, scores in rows}
        pairs = (line.split(" |||") for line in read_lines(reference / "phrase-table.gz"))
        write_lines(
            bench.folder / "table.txt",
            (
                " |||".join([*pair[:5], "", f" {{{{LexRO {reordering[pair[0], pair[1][1:]]}}}}}"])
                for pair in pairs
            ),
        )
        options = (
            "--num-scores 4 --num-lex-scores 6 --log-prob --input-pt table.txt --output-dir table"
        )
        bench.time_process([bench.peer("CreateProbingPT"), *options.split()], repeats=1)
        bench.time_process(
            [bench.peer("build_binary"), reference / "lm.arpa.gz", "lm.bin"], repeats=1
        )
        text = (reference / "moses.ini").read_text()
        for old, new in {
            "PhraseDictionaryMemory": "ProbingPT table-limit=20",
            "phrase-table.gz": "table",
            "path=reordering-table.gz": "property-index=0",
            "lm.arpa.gz": "lm.bin",
        }.items():
            text = text.replace(old, new)
        self.configuration.write_text(text)

    @staticmethod
    def is_available(bench):
        return all(map(bench.peer, ["moses2", "CreateProbingPT", "build_binary"]))

    def command(self, pop_limit=1000, threads=None):
        return [
            self.bench.peer("moses2"),
            *("-f", self.configuration, "-threads", threads or self.bench.threads),
            *("-search-algorithm", 1, "-cube-pruning-pop-limit", pop_limit, "-output-hypo-score"),
        ]

    def decode(self, source, *options, pop_limit=1000, threads=None):
        """Seconds after loading, by its own clock, and the mean model score."""
        command = [*self.command(pop_limit, threads), "-i", source, *options]
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.bench.folder,
            capture_output=True,
            text=True,
            check=True,
        )
        loaded = float(re.search(r"Loaded : \[([\d.e-]+)\]", result.stderr)[1])
        finished = float(re.search(r"Decoding took ([\d.]+)", result.stderr)[1])
        scores = [float(line.split()[0]) for line in result.stdout.splitlines()]
        return finished - loaded, sum(scores) / len(scores)
