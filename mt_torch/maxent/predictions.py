"""The lines that `maxent predict` reads and writes."""

from collections.abc import Iterator

from mt_torch.corpus.lines import read_blocks
from mt_torch.errors import InputError, StrPath
from mt_torch.kernels.devices import CPU
from mt_torch.maxent.aligned import AlignedCorpus
from mt_torch.maxent.event_files import Classifier, EventFile
from mt_torch.maxent.examples import ORDERS, extract_block_pairs
from mt_torch.maxent.reordering import ReorderingModel
from mt_torch.maxent.settings import ExampleSettings
from mt_torch.tensors.ragged import Ragged
from mt_torch.tensors.tokens import split_words

_PAIR_FORMAT = "left source ||| left target ||| right source ||| right target"
_BATCH_SENTENCES = 2000


def predict_listed_pairs(model: ReorderingModel, path: StrPath) -> Iterator[str]:
    """One probability of inversion per input line. An empty line stays empty."""
    for block in read_blocks(path):
        lines = enumerate(block.lines(), block.first_line)
        pairs = [_split_pair(line, path, number) for number, line in lines]
        probabilities = iter(model.predict([pair for pair in pairs if pair]).tolist())
        yield from (f"{next(probabilities):.6f}" if pair else "" for pair in pairs)


def predict_corpus_pairs(model: ReorderingModel, corpus: AlignedCorpus) -> Iterator[str]:
    """For every pair of neighbouring blocks: line number, four phrases, order and probability."""
    settings, done = ExampleSettings(model.examples.window, per_gap=0), 0
    for source, target, links, trees in corpus.batches(_BATCH_SENTENCES):
        pairs = extract_block_pairs(source, target, links, settings)
        probabilities = model(source, target, pairs, trees).tolist()
        edges = pairs.source[:, :2], pairs.target[:, :2], pairs.source[:, 1:], pairs.target[:, 2:]
        phrases = []
        for text, edge in zip((source, target) * 2, edges, strict=True):
            ids = Ragged.from_slices(text.ids.values, edge[:, 0], edge[:, 1] - edge[:, 0])
            phrases.append(text.vocabulary.decode(ids.to(CPU)))
        lines, labels = (pairs.sentences + done + 1).tolist(), pairs.labels.tolist()
        for line, label, value, *blocks in zip(lines, labels, probabilities, *phrases, strict=True):
            yield "\t".join([str(line), *blocks, ORDERS[label], f"{value:.6f}"])
        done += len(source)


def predict_events(model: Classifier, path: StrPath) -> Iterator[str]:
    """Each class and its probability, the best first. An empty line stays empty."""
    file, classes = EventFile.read(path, model.has_values), model.maxent.classes
    probabilities, order = model(file).sort(dim=1, descending=True, stable=True)
    rows = dict(
        zip(file.lines.tolist(), map(zip, order.tolist(), probabilities.tolist()), strict=True)
    )
    for line in range(file.line_count):
        yield "\t".join(f"{classes[label]}\t{value:.6f}" for label, value in rows.get(line, ()))


def _split_pair(line: str, path: StrPath, number: int) -> list[str]:
    """Tabs may separate the phrases instead, which lets them hold the word |||."""
    if not split_words(line):
        return []
    phrases = line.split("\t")
    if len(phrases) != 4:
        phrases = " ".join(split_words(line)).split(" ||| ")
    if len(phrases) != 4 or not all(map(split_words, phrases)):
        raise InputError(f"a pair of blocks reads '{_PAIR_FORMAT}'", path, number)
    return phrases
