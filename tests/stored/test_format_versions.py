"""What a release has stored must open in every later one. Never regenerate these folders.

They were trained on eight model-written sentence pairs; the figures are that release's.
"""

from pathlib import Path

import pytest

from mt_torch import Rescorer, Translator
from mt_torch.align.aligner import Aligner
from mt_torch.tensors.text import Text

VERSION_1 = Path(__file__).parent / "1"
SOURCE = ["A red house in Paris."]


@pytest.mark.parametrize(("decoder", "score"), [("stack", -0.7653), ("btg", -0.4444)])
def test_systems(decoder, score):
    translator = Translator.load(VERSION_1 / decoder)
    assert translator.translate(SOURCE) == ["Une maison à Paris."]
    assert translator.nbest(SOURCE, 1).scores.tolist() == pytest.approx([score], abs=1e-4)


def test_aligner():
    source, target = Text.from_lines(["a red house ."]), Text.from_lines(["une maison rouge ."])
    links = Aligner.load(VERSION_1 / "aligner.safetensors").align(source, target)
    assert links.tolist() == [[[0, 0], [2, 1], [3, 3]]]


def test_rescorer():
    lists = [["Une maison rouge à Paris.", "Paris une voiture."]]
    features = Rescorer.load(VERSION_1 / "rescorer").score(SOURCE, lists).features
    assert features.sum(1).tolist() == pytest.approx([-68.7773, -173.9571], abs=1e-3)
