import pytest

from tests.decode.toy_models import ToyModel

MOSES_INI = """\
[input-factors]
0
[mapping]
0 T 0
1 T 1
[distortion-limit]
3
[feature]
UnknownWordPenalty
WordPenalty
PhrasePenalty
Distortion  # a comment
InputFeature num-features=1 num-input-features=1 real-word-count=0
PhraseDictionaryMemory name=TM0 num-features=2 path=TM0 input-factor=0 output-factor=0
PhraseDictionaryMemory name=TM1 num-features=3 path=TM1 table-limit=0
LexicalReordering num-features=6 type=wbe-msd-bidirectional-fe-allff path=reordering
KENLM name=LM0 factor=0 path=LM0 order=3
KENLM name=LM1 factor=0 path=LM1 order=2
[weight]
"""


@pytest.fixture
def toy():
    return ToyModel.random(11, table_count=2, lm_count=2)


@pytest.fixture
def moses_ini(toy, tmp_path):
    folder = tmp_path / "moses"
    folder.mkdir()
    toy.write(folder)
    weights = [f"{name}= {' '.join(map(str, values))}\n" for name, values in toy.weights.items()]
    (folder / "moses.ini").write_text(MOSES_INI + "".join(weights))
    return folder / "moses.ini"


@pytest.fixture
def system(moses_ini, cli, tmp_path):
    cli("import-moses", moses_ini, "--output", tmp_path / "system")
    return tmp_path / "system"
