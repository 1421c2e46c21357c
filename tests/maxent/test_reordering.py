import pytest
import torch

from mt_torch import InputError, ReorderingModel
from mt_torch.maxent.examples import AlignedCorpus, extract_block_pairs, extract_bracketings
from mt_torch.maxent.settings import ExampleSettings, Kind
from mt_torch.tensors.text import Text


@pytest.fixture(
    scope="module", params=[*((kind, True) for kind in Kind), ("bound", False)], ids=str
)
def model(request, corpus, device):
    kind, back_off = request.param
    return ReorderingModel.fit(**corpus, device=device, kind=kind, back_off=back_off)


@pytest.fixture(scope="module")
def other(tmp_path_factory, device):
    """New text with a vocabulary of its own, unknown words and an unknown tag."""
    trees = tmp_path_factory.mktemp("other") / "trees"
    trees.write_text("(X (VV v1) (NEW new))\n(IP (PN s2) (VP (PP (P at) (NN sea)) (VV v0)))")
    source, target = ["v1 new", "", "s2 at sea v0"], ["NEW V1", "X", "S2 V0 AT THE SEA"]
    return AlignedCorpus.gather(source, target, ["0-1 1-0", "", "0-0 1-2 2-4 3-1"], trees, device)


def test_learns_the_rule(model):
    assert list(model.held_out) == ["order", "bracketing"][: 1 + (model.kind is Kind.BRACKET)]
    for report in model.held_out.values():
        assert report.accuracy == pytest.approx(1)
        assert report.log_loss < report.baseline_log_loss / 5


def test_the_decoders_tables_add_up_to_the_logit(model, other, device):
    source, target, links, trees = other
    pairs = extract_block_pairs(source, target, links, ExampleSettings(per_gap=0))
    tables = model.boundary_tables(source.vocabulary, target.vocabulary)
    spans, logits = model.span_scores(trees), []
    for (a, b, c), (d, e, f, g) in zip(pairs.source.tolist(), pairs.target.tolist(), strict=True):
        words = 0
        edges = source.ids.values[[a, b - 1, b, c - 1]], target.ids.values[[d, e - 1, f, g - 1]]
        for side, ids in zip(tables[:2], edges, strict=True):
            classes = side.classes[ids]
            words += side.logits[ids].trace() + side.meetings[0, classes[1], classes[2]]
            words += side.meetings[1, classes[0], classes[3]]
        syntax = spans.left[a, b - a - 1] + spans.right[b, c - b - 1] + spans.parent[a, c - a - 1]
        logits.append(tables.bias + words + syntax)
    assert len(logits) == 4
    expected = model.score_pairs(other, pairs)[:, 1].exp()
    torch.testing.assert_close(torch.stack(logits).sigmoid(), expected)
    assert spans.left.any() == (model.kind is Kind.LAR)
    unknown = tables.source.logits[source.vocabulary.find(["new"]).item()]
    assert unknown.any() == model.lexicon.has_classes


def test_bracket_scores_give_the_evaluated_log_loss(corpus, other, device):
    model = ReorderingModel.fit(**corpus, device=device, kind="bracket")
    (_, starts, ends), labels = extract_bracketings(*other[:3], window=15)
    logits = model.span_scores(other.trees).bracket[starts, ends - starts - 1]
    weights = 1 / (ends - starts)
    loss = -torch.where(labels == 1, logits, -logits).sigmoid().log() @ weights / weights.sum()
    assert model.evaluate(*other)["bracketing"].log_loss == pytest.approx(loss.item(), rel=1e-5)


def test_saving_changes_nothing(model, other, device, tmp_path):
    model.save(tmp_path / "model")
    loaded = ReorderingModel.load(tmp_path / "model", device)
    assert list(loaded.weight_lines()) == list(model.weight_lines())
    assert str(loaded.evaluate(*other)) == str(model.evaluate(*other))


def test_exported_weights_explain_a_prediction(corpus):
    lines = [path.read_text().splitlines() for path in list(corpus.values())[:3]]
    model = ReorderingModel.fit(*lines, back_off=False)
    weights = {line.split("\t")[0]: float(line.split("\t")[2]) for line in model.weight_lines()}
    names = """<bias> source.left.first=at source.left.last=p1 source.right.first=v2
        target.left.first=AT target.left.last=P1 target.right.first=V2 target.right.last=V3"""
    expected = torch.tensor(sum(weights[name] for name in names.split())).sigmoid()
    found = model.predict([("at x p1", "AT P1", "v2 unseen", "V2 V3")]).cpu()
    torch.testing.assert_close(found, expected[None])


def test_a_corpus_without_inversions_or_features():
    model = ReorderingModel.fit(["a b"], ["A B"], ["0-0 1-1"], cutoff=2)
    assert 0 < model.predict([("a", "A", "b", "B")]).item() < 0.01


def test_errors(corpus):
    with pytest.raises(InputError, match="the source has 1 sentences but the target has 2"):
        ReorderingModel.fit(["a"], ["A", "B"], ["0-0"])
    with pytest.raises(InputError, match="no neighbouring blocks"):
        ReorderingModel.fit(["a b"], ["A B"], [""])
    with pytest.raises(InputError, match="needs source trees"):
        ReorderingModel.fit(["a b"], ["A B"], ["0-0 1-1"], kind="lar")
    with pytest.raises(InputError, match="another text"):
        trees = AlignedCorpus.gather(**corpus).trees
        ReorderingModel.fit(Text.from_lines(["a b"]), ["A B"], ["0-0 1-1"], trees=trees)
