from mt_torch.preprocess.morphology.approximation import KnownSegments
from mt_torch.preprocess.morphology.model import NOTATIONS

KNOWN = {
    "git+Fut": 9,
    "git+Past": 5,
    "git+Neg+Fut": 1,
    "git+Neg+Past": 2,
    "gel+Neg+Aor": 9,
    "+A1sg": 9,
}
TURKISH = KnownSegments(KNOWN, NOTATIONS["turkish"])


def test_similar_words_share_the_root_and_rank_by_suffixes_then_by_use():
    assert TURKISH.similar("git+Neg+Aor") == ["git+Neg+Past", "git+Neg+Fut", "git+Fut"]
    assert TURKISH.similar("koş+Fut") == TURKISH.similar("+Dat") == []
    arabic = KnownSegments({"يكتبون": 1, "الكتب": 5, "يشربون": 9}, NOTATIONS["arabic"])
    assert arabic.similar("تكتبون") == ["يكتبون", "الكتب"]


def test_an_unknown_word_becomes_a_column():
    assert TURKISH.repair({("git+Neg+Aor", "+A1sg"): -1.0}, 3) == {
        ("git+Neg+Past", "+A1sg"): -1.0,
        ("git+Neg+Fut", "+A1sg"): -1.5,
        ("git+Fut", "+A1sg"): -2.0,
    }


def test_a_word_with_one_known_path_is_left_alone():
    paths = {("git+Neg+Aor",): 0.0, ("git+Fut", "+A1sg"): -1.0}
    assert TURKISH.repair(paths, 3) == paths


def test_tags_are_never_copied():
    assert TURKISH.repair({("koş+Fut", "+Neg", "+A1sg"): 0.0}, 3) == {("koş", "+A1sg"): 0.0}
    assert TURKISH.repair({("git+Aor",): 0.0}, 0) == {("git",): 0.0}
