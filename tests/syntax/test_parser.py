import pytest

from mt_torch.errors import InputError
from mt_torch.syntax.parser import SpacyParser
from mt_torch.syntax.reading import parse_trees, read_trees
from mt_torch.tensors.text import Text

spacy = pytest.importorskip("spacy")


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """An untrained parser, whose trees are arbitrary but well formed."""
    language = spacy.blank("xx")
    language.add_pipe("parser").add_label("dep")
    language.initialize()
    folder = tmp_path_factory.mktemp("pipeline")
    language.to_disk(folder)
    return folder


def test_one_tree_per_line_over_the_given_tokens(cli, pipeline, tmp_path):
    lines = ["it's 3.5 . Next one !", "", "a\u00a0b #"]
    cli("parse", pipeline, "--output", tmp_path / "trees", stdin="\n".join(lines))
    source = Text.from_lines(lines)
    trees = read_trees(tmp_path / "trees", source)
    assert source.ids.row_ids()[trees.depths == 0].tolist() == [0, 2]
    assert parse_trees(SpacyParser(pipeline), source).nodes.tolist() == trees.nodes.tolist()


def test_unusable_pipelines(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        SpacyParser(tmp_path / "missing")
    spacy.blank("xx").to_disk(tmp_path)
    with pytest.raises(InputError, match="no dependency parser"):
        SpacyParser(tmp_path)
