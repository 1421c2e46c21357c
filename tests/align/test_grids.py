import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.align.grids import Grids, plan_batches
from mt_torch.tensors.text import Text

SENTENCES = st.lists(st.sampled_from("abcdefg"), max_size=6).map(" ".join)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), max_size=8))
def test_each_cell_names_its_two_words(device, pairs):
    source, target = (Text.from_lines(pair[side] for pair in pairs).to(device) for side in (0, 1))
    grids = Grids.build(source, target, max_length=5)
    names = [
        source.vocabulary.words[e] + target.vocabulary.words[f]
        for e, f in grids.pair_words.T.tolist()
    ]
    found = {
        (int(batch.sentences[b]), i, j): names[batch.pairs[i, j, b]]
        for batch in grids.batches
        for i, j, b in (batch.pairs != grids.pair_count).nonzero().tolist()
    }
    expected = {
        (n, i, j): e + f
        for n, (es, fs) in enumerate((s.split(), t.split()) for s, t in pairs)
        for i, e in enumerate(es)
        for j, f in enumerate(fs)
        if max(len(es), len(fs)) <= 5
    }
    assert found == expected
    assert sorted(names) == sorted(set(expected.values()))


def test_a_few_long_pairs_pad_no_batch():
    lengths = torch.randint(1, 30, (5000, 2), generator=torch.Generator().manual_seed(0))
    lengths[:3] = torch.tensor([[250, 250], [250, 1], [1, 250]])
    batches = plan_batches(lengths, max_cells=70_000)
    assert sorted(torch.cat(batches).tolist()) == list(range(5000))
    cells = [len(batch) * int(lengths[batch].amax(0).prod()) for batch in batches]
    assert max(cells) < 71_000
    assert sum(cells) < 1.4 * lengths.prod(1).sum()
