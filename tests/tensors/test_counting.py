from collections import Counter

import torch
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.hashing import HashIndex
from mt_torch.tensors.sorting import group_keys

KEYS = st.lists(st.integers(0, 9)) | st.lists(st.integers(-(2**63), 2**63 - 1) | st.just(-1))


@given(keys=KEYS)
def test_groups_match_a_counter(device, keys):
    groups = group_keys(torch.tensor(keys, dtype=torch.int64, device=device))
    distinct = sorted(set(keys))
    assert groups.keys.tolist() == distinct
    assert groups.counts.tolist() == [Counter(keys)[key] for key in distinct]
    assert groups.first.tolist() == [keys.index(key) for key in distinct]
    assert groups.inverse().tolist() == [distinct.index(key) for key in keys]


@given(keys=KEYS, others=KEYS)
def test_hash_index_finds_first_positions(device, keys, others):
    index = HashIndex.build(torch.tensor(keys, dtype=torch.int64, device=device))
    found = index.find(torch.tensor(keys + others, dtype=torch.int64, device=device))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in keys + others]
