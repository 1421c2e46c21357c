from hypothesis import given
from hypothesis import strategies as st

from mt_torch.tensors.tokens import Tokens, byte_tensor


def check_split(lines, device="cpu"):
    data = b"".join(line + b"\n" for line in lines)
    tokens = Tokens.split(byte_tensor(data).to(device))
    _, starts, ends, hashes, offsets = (part.tolist() for part in tokens)
    words = [data[start:end] for start, end in zip(starts, ends, strict=True)]
    expected = [[word for word in line.replace(b"\t", b" ").split(b" ") if word] for line in lines]
    assert [words[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)] == expected
    assert len(set(zip(words, hashes, strict=True))) == len(set(words)) == len(set(hashes))


def test_every_byte_of_a_word_counts_wherever_it_lies(device):
    words = [b"x" * at + b"y" + b"x" * rest for at in range(26) for rest in range(26)]
    check_split(
        [*words, b"", b" \t".join(words), *(b"\0" * length for length in range(70))], device
    )


@given(st.lists(st.text("ab\r\0é \t", max_size=150).map(str.encode), max_size=6))
def test_splitting_equals_pythons(lines):
    check_split(lines)
