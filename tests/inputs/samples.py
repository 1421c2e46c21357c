"""A tiny, model-written file of every kind, and command lines that read each of them."""

import json

SOURCE = """\
a red house .
a house in paris .
the red car .
a car , please .
the house is red .
is the café in paris ?
"""
TARGET = """\
une maison rouge .
une maison à Paris .
la voiture rouge .
une voiture , merci .
la maison est rouge .
le café est à Paris ?
"""
LINKS = """\
0-0 1-2 2-1 3-3
0-0 1-1 2-2 3-3 4-4
0-0 1-2 2-1 3-3
0-0 1-1 2-2 3-3 4-4
0-0 1-1 2-2 3-3 4-4
0-2 1-0 2-1 3-3 4-4 5-5
"""
ARPA = """\
\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-2\t<unk>\t0
-99\t<s>\t-0.5
-1\t</s>
-0.7\tune\t-0.3
-0.8\tmaison\t-0.2
-0.9\trouge\t-0.1

\\2-grams:
-0.4\t<s> une\t-0.1
-0.5\tune maison\t-0.15
-0.3\tmaison rouge
-0.6\trouge </s>

\\3-grams:
-0.25\t<s> une maison
-0.2\tune maison rouge

\\end\\
"""
PHRASES = """\
a ||| une ||| 0.5 0.4 0.6 0.3 ||| 0-0 ||| 3 3 3
house ||| maison ||| 1 1 0.9 0.8 ||| 0-0 ||| 3 3 3
red ||| rouge ||| 1 0.7 0.5 1e-02 ||| 0-0 ||| 3 3 3
red house ||| maison rouge ||| 1 1 1 1 ||| 0-1 1-0 ||| 1 1 1
"""
REORDERING = """\
a ||| une ||| 0.6 0.2 0.2 0.6 0.2 0.2
house ||| maison ||| 0.2 0.6 0.2 0.6 0.2 0.2
red ||| rouge ||| 0.2 0.2 0.6 0.2 0.6 0.2
red house ||| maison rouge ||| 0.6 0.2 0.2 0.6 0.2 0.2
"""
MOSES_INI = """\
# A comment
[input-factors]
0

[mapping]
0 T 0

[distortion-limit]
6

[feature]
UnknownWordPenalty
WordPenalty
Distortion
PhraseDictionaryMemory name=TM0 num-features=4 path=phrases.txt table-limit=20
LexicalReordering num-features=6 type=wbe-msd-bidirectional-fe-allff path=reordering.txt
KENLM name=LM0 factor=0 path=lm.arpa order=3

[weight]
WordPenalty0= -1
Distortion0= 0.3
TM0= 0.2 0.2 0.2 0.2
LexicalReordering0= 0.3 0.3 0.3 0.3 0.3 0.3
LM0= 0.5
"""
PLF = """\
((('a',1.0,1),),(('red',0.5,1),('*EPS*',0.2,1),("it's",0.3,2),),(('house',1.0,1),),)
()
((('the',0.6,1),('a',0.4,1),),(('café',1,1),),)
((('car',1,1),),)
((('house',1,1),),)
((('paris',1,1),),)
"""
SRT = """\
1
00:00:01,000 --> 00:00:02,000
<i>the house</i>

2
00:00:02,000 --> 00:00:04,500
is red .
- a café
"""
CONFUSION = "a 0.7 the 0.3\nred 0.9 *EPS* 0.1\nhouse 1\n\ncafé 1.0\n\n"
EVENTS = "rain wet:1 cold:0.5\nsun dry:1 warm:2\nrain wet:2\nsun dry:0.5 cold:1\n"

_SOURCES, _TARGETS = SOURCE.splitlines(), TARGET.splitlines()
_PAIRS = list(zip(_SOURCES, _TARGETS, strict=True))
_LISTS = [[" ".join(line.split()[::-1]), line.lower(), line] for line in _TARGETS]


def _conllu(words):
    """Each word depends on the one before."""
    rows = (f"{n + 1}\t{word}\t_\tX\tN\t_\t{n}\tdep\t_\t_\n" for n, word in enumerate(words))
    return f"# text = {' '.join(words)}\n{''.join(rows)}\n"


def _bracketed(words):
    leaves = [f"(N {word})" for word in words]
    return f"(S (NP {' '.join(leaves[:2])})\n  (VP {' '.join(leaves[2:])}))\n"


def _xml(lines):
    segments = "".join(f'<seg id="{n}"> {line} </seg>\n' for n, line in enumerate(lines, 1))
    return f'<mteval>\n<doc docid="1">\n{segments}</doc>\n</mteval>\n'


def _tmx_unit(pair):
    sides = zip(("en", "fr"), pair, strict=True)
    variants = "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in sides)
    return f"<tu>{variants}</tu>\n"


def _btec(lines):
    return "".join(f"S{n}\\01\\{line}\n" for n, line in enumerate(lines))


def _giza(source, target, links):
    pairs = [link.split("-") for link in links.split()]
    listed = "".join(
        f" {word} ({{ {''.join(f'{int(j) + 1} ' for i, j in pairs if int(i) == n)}}})"
        for n, word in enumerate(source.split())
    )
    return f"# Sentence pair (1) alignment score : 0.1\n{target} \nNULL ({{ }}){listed} \n"


FILES = {
    "source.txt": SOURCE,
    "target.txt": TARGET,
    "guess.txt": "".join(f"{lines[1]}\n" for lines in _LISTS),
    "pairs.tsv": "".join(f"{s}\t{t}\n" for s, t in _PAIRS),
    "pairs.csv": "en,fr\n" + "".join(f'"{s}","{t}"\n' for s, t in _PAIRS),
    "pairs.jsonl": "".join(
        json.dumps({"en": s, "fr": t}, ensure_ascii=False) + "\n" for s, t in _PAIRS
    ),
    "pairs.tmx": f"<tmx>\n<body>\n{''.join(map(_tmx_unit, _PAIRS))}</body>\n</tmx>\n",
    "talk.srt": SRT,
    "talk.vtt": "WEBVTT\n\n" + SRT.replace(",", "."),
    "source.xml": _xml(_SOURCES),
    "target.xml": _xml(_TARGETS),
    "source.btec": _btec(_SOURCES),
    "target.btec": _btec(_TARGETS),
    "links.txt": LINKS,
    "A3.final": "".join(map(_giza, _SOURCES, _TARGETS, LINKS.splitlines())),
    "lm.arpa": ARPA,
    "phrases.txt": PHRASES,
    "reordering.txt": REORDERING,
    "moses.ini": MOSES_INI,
    "lattices.plf": PLF,
    "networks.txt": CONFUSION,
    "events.txt": EVENTS,
    "blocks.txt": "red ||| rouge ||| house ||| maison\n",
    "scores.txt": "0.5\n-1\n2e-1\n3\n0\n1.25\n",
    "trees.conllu": "".join(_conllu(line.split()) for line in _SOURCES),
    "trees.penn": "".join(_bracketed(line.split()) for line in _SOURCES),
    "heads.txt": "# category, side, children\nS left VP\nNP right N\n",
    "weights.json": '{\n  "LM0": [0.5],\n  "TM0": [1, -0.25]\n}\n',
    "lists.nbest": "".join(
        f"{n} ||| {line} ||| LM0= {rank - 9} TM0= -{n}.5 {rank % 2} ||| -{rank + 1} ||| 0-0 1-1\n"
        for n, lines in enumerate(_LISTS)
        for rank, line in enumerate(lines)
    ),
    "lists.jsonl": "".join(
        json.dumps(
            {
                "hypotheses": lines,
                "scores": [-1, -2, -3],
                "features": {"LM0": [-9, -8, -7]},
                "alignments": ["0-0 1-1", "0-1", ""],
            },
            ensure_ascii=False,
        )
        + "\n"
        for lines in _LISTS
    ),
}

_ALIGNED = "--source source.txt --target target.txt --alignment links.txt"
_CORPUS = "--source source.txt --target target.txt --source-lang en --target-lang fr"
_PREPARE = "prepare --source-lang en --target-lang fr --output out"
_LISTED = "--nbest lists.nbest"

# Beside the stored `stack`, `btg`, `rescorer` and `aligner.safetensors`.
MODELS = {
    "lm.native": "lm convert lm.arpa --output out",
    "table": "extract source.txt target.txt links.txt --output out",
    "recaser": "recase train target.txt --lang fr --output out",
    "marks": "punctuate train source.txt --lang en --output out",
    "bound.maxent": f"maxent train {_ALIGNED} --epochs 1 --output out",
    "lar.maxent": f"maxent train {_ALIGNED} --kind lar --trees trees.penn --epochs 1 --output out",
    "events.maxent": "maxent train --events events.txt --epochs 1 --output out",
    "combination.json": f"combine tune {_LISTED} --one-best guess.txt --reference target.txt "
    "--output out",
}

COMMANDS = [
    *MODELS.values(),
    f"train {_CORPUS} --output out",
    f"train {_CORPUS} --tokenized --alignment links.txt --lm lm.arpa --output out",
    "tune stack --source source.txt --reference target.txt --iterations 1",
    "tune stack --source lattices.plf --input-format plf --reference guess.txt --iterations 1",
    "translate stack --input source.txt --output out",
    "translate btg --input source.txt --nbest 2 --nbest-file out",
    "translate stack --input lattices.plf --input-format plf",
    "translate stack --input networks.txt --input-format confusion",
    *(f"translate stack --input talk.{end} --input-format {end}" for end in ("srt", "vtt")),
    "import-moses moses.ini --output out",
    "export-moses stack --output out",
    "add-models stack --table phrases.txt --lm lm.arpa --output out",
    "align source.txt target.txt --output out",
    "align source.txt target.txt --model aligner.safetensors",
    "extract source.txt target.txt A3.final --format moses --output out",
    "prune stack --text source.txt --output out",
    "prune phrases.txt --text source.txt --output out",
    "mix-tables table table --output out",
    "fragments stack --source source.txt --target target.txt --output out",
    "select --in-domain guess.txt --pool target.txt --pool-source source.txt --output out",
    "select --from-scores scores.txt --pool target.txt",
    f"{_PREPARE} --source source.txt --target target.txt",
    *(f"{_PREPARE} --format {end} --source pairs.{end}" for end in ("tsv", "csv", "jsonl", "tmx")),
    f"{_PREPARE} --format iwslt --source source.xml --target target.xml",
    f"{_PREPARE} --format btec --source source.btec --target target.btec",
    "tokenize --lang en --input source.txt --output out",
    "detokenize --lang fr --input target.txt --output out",
    "segment --lang ar --input source.txt --corpus guess.txt --output out",
    "recase apply recaser --input guess.txt --output out",
    "punctuate apply marks --input guess.txt --output out",
    "lattice --input lattices.plf --output out",
    "evaluate guess.txt --reference target.txt",
    "lm train target.txt --order 3 --vocabulary guess.txt --output out",
    "lm score lm.arpa target.txt",
    "lm mix lm.arpa lm.native --dev target.txt --output out",
    "cluster target.txt --classes 3 --output out",
    f"maxent evaluate bound.maxent {_ALIGNED}",
    f"maxent predict lar.maxent {_ALIGNED} --trees trees.conllu",
    f"maxent predict lar.maxent {_ALIGNED} --trees trees.penn --head-rules heads.txt",
    "maxent predict bound.maxent --input blocks.txt",
    "maxent evaluate events.maxent --events events.txt",
    "maxent export bound.maxent --output out",
    f"rescore train {_CORPUS} --classes 3 --output out",
    f"rescore score rescorer --source source.txt {_LISTED} --output out",
    "rescore score rescorer --source source.txt --nbest lists.jsonl --nbest-format jsonl",
    f"rescore tune {_LISTED} --reference target.txt --output out",
    f"rescore rerank {_LISTED} --weights weights.json --source source.txt --output out",
    f"rescore mbr {_LISTED} --output out",
    f"rescore oracle {_LISTED} --reference target.txt --output out",
    f"combine run {_LISTED} --one-best guess.txt --weights combination.json --output out",
]


def readers(name):
    """The commands that read a sample, a file of a sample folder, or one that moses.ini names."""
    words = {name.split("/")[0], "moses.ini" if f"path={name}" in MOSES_INI else name}
    return [command for command in COMMANDS if words & set(command.split())]


def files_of(command):
    return [name for name in FILES if name in command.split()]
