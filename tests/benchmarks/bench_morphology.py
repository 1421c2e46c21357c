"""Turkish and Arabic: the clitic segmenters' accuracy, and the test BLEU of each scheme."""

from dataclasses import replace

from mt_torch.corpus.lines import read_lines, write_lines
from mt_torch.decode.settings import BTG_BEAM, SearchSettings
from mt_torch.preprocess.morphology.arabic import StemSegmenter
from mt_torch.preprocess.morphology.arabic_tagger import CliticTagger, cuts_of, read_cuts
from mt_torch.preprocess.morphology.settings import SCHEMES, MorphologySettings
from mt_torch.preprocess.tokenizer import tokenize
from mt_torch.system.settings import TrainingSettings
from tests.benchmarks.bench_train import read_part, score_on_test, train
from tests.benchmarks.measure import print_table

TREEBANK = "data/treebanks/ar_pud-ud-test.conllu.xz"
TEST_SENTENCES = 200


def run(bench):
    compare_clitic_segmenters(bench)
    for language in ("ar", "tr"):
        compare_systems(bench, language, variants(bench, language))


def split_treebank(path, folder):
    """The words of all but the last sentences, and of those."""
    sentences = "\n".join(read_lines(path)).strip().split("\n\n")
    for name, part in ("train", sentences[:-TEST_SENTENCES]), ("test", sentences[-TEST_SENTENCES:]):
        write_lines(folder / f"{name}.conllu", ["\n\n".join(part)])
    return read_cuts(folder / "train.conllu"), read_cuts(folder / "test.conllu")


def clitic_accuracy(segmenter, gold):
    """The share of words whose cuts are all right: of all words, and of those with clitics."""
    words = [cuts.word for cuts in gold]
    found = [
        cuts_of(word, *split) for word, split in zip(words, segmenter.split(words), strict=True)
    ]
    right = {cuts for cuts, ours in zip(gold, found, strict=True) if cuts[:3] == ours[:3]}
    with_clitics = [cuts for cuts in gold if cuts.prefix_letters or cuts.pronoun_letters]
    return [
        sum(gold[cuts] for cuts in part if cuts in right) / sum(gold[cuts] for cuts in part)
        for part in (gold, with_clitics)
    ]


def compare_clitic_segmenters(bench):
    known, test = split_treebank(bench.data(TREEBANK), bench.folder)
    text = [cuts.word for cuts in (known + test).elements()]
    tatoeba = tokenize(read_lines(bench.data("data/tatoeba-ar-en/train.ar")), "ar", fold=True)
    segmenters = {
        "Stems of no text": StemSegmenter.fit([]),
        "Stems of the treebank's raw text": StemSegmenter.fit(text),
        "Stems of that and Tatoeba": StemSegmenter.fit(text + tatoeba),
        "Tagger": CliticTagger.fit(known, bench.device),
    }
    rows = [
        [name, *(100 * share for share in clitic_accuracy(segmenter, test))]
        for name, segmenter in segmenters.items()
    ]
    print_table("Arabic PUD, % of words right", ["Segmenter", "All", "With clitics"], rows)


def variants(bench, language):
    default = TrainingSettings(language, "en")
    schemes = SCHEMES["turkish" if language == "tr" else "arabic"]
    choices = {name: MorphologySettings((name,)) for name in ("none", *schemes)}
    choices |= {"default": default.morphology, "sweep": MorphologySettings(lattice_weight="sweep")}
    if language == "ar":
        choices["tagger"] = MorphologySettings(treebank=bench.data(TREEBANK))
    found = {name: replace(default, morphology=choice) for name, choice in choices.items()}
    if language == "tr":
        found["none, limit 6"] = replace(found["none"], search=SearchSettings())
        found["btg"] = replace(default, search=SearchSettings(BTG_BEAM, decoder="btg"))
    return found


def compare_systems(bench, language, variants):
    name, rows = f"tatoeba-{language}-en", []
    test = read_part(bench, name, "test").source
    for label, settings in variants.items():
        translator = train(bench, name, settings)
        with_stand_ins, source = score_on_test(bench, name, translator), translator.source
        if source.morphology:
            exact = replace(source.morphology, approximate=False)
            translator.source = replace(source, morphology=exact)
        scores = f"{score_on_test(bench, name, translator):.2f}", f"{with_stand_ins:.2f}"
        rows.append([label, *scores, 100 * unknown_share(translator, test)])
    header = ["Schemes", "Test BLEU", "With approximation", "% unknown before it"]
    print_table(name, header, rows)


def unknown_share(translator, lines):
    """The share of words that have, under every scheme, a segment unseen in training."""
    source, (table,) = translator.source, translator.model.tables.values()
    seen, words = set(table.source_vocabulary.words), source.words(lines)
    ways = [" ".join(words).split()]
    count, morphology = len(ways[0]), source.morphology
    if morphology:
        analyses = " ".join(morphology.analyse(words)).split()
        ways = [morphology.segment(analyses, scheme) for scheme in morphology.schemes]
    is_known = [any(seen >= {*way.split()} for way in word) for word in zip(*ways, strict=True)]
    return is_known.count(False) / count
