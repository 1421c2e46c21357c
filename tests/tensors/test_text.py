import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.text import Text
from mt_torch.tensors.tokens import split_words
from mt_torch.tensors.vocabulary import Vocabulary

LINES = st.lists(st.text("ab \t\u00a0\u2028\x00é|", max_size=30), max_size=6)


@given(lines=LINES, more=LINES)
def test_text_round_trips_under_one_splitting_rule(device, lines, more):
    text = Text.concatenate([Text.from_lines(part).to(device) for part in (lines, more)])
    sentences = [re.findall("[^ \t]+", line) for line in lines + more]
    assert text.lines() == [" ".join(words) for words in sentences]
    assert [split_words(line) for line in lines + more] == sentences
    assert text.vocabulary.words == list(dict.fromkeys(w for words in sentences for w in words))


def test_large_text_numbers_words_by_first_occurrence():
    generator = random.Random(0)
    words = [f"word{generator.randrange(90_000):x}" for _ in range(250_000)]
    text = Text.from_lines([" ".join(words)])
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    assert text.ids.values.tolist() == [numbers[word] for word in words]


def test_ids_in_another_vocabulary():
    vocabulary = Vocabulary.from_words(["b", "a"])
    assert Text.from_lines(["a z b"]).ids_in(vocabulary, missing=7).tolist() == [[1, 7, 0]]
    assert vocabulary.find(["a", "z"]).tolist() == [1, -1]


def test_a_string_is_one_sentence_whatever_it_holds():
    assert Text.from_lines(["a\nb\r\n", "c"]).lines() == ["a b", "c"]
    with pytest.raises(TypeError, match="list of sentences"):
        Text.from_lines("a b")
