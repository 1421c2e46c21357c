"""Figure 2: how good an LM of the talks and of a selected share of the pool is."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from mt_torch.experiment.systems import Trained
from mt_torch.experiment.talk.models import Models
from mt_torch.experiment.talk.parts import Part
from mt_torch.features.standard import LanguageModel
from mt_torch.jobs.parts import open_job
from mt_torch.lm.kneser_ney import estimate_kneser_ney
from mt_torch.lm.model import NGramModel
from mt_torch.metrics.scoring import Bleu
from mt_torch.select.settings import Method
from mt_torch.system.translator import Translator
from mt_torch.tensors.text import Text


class Point(NamedTuple):
    dev_bleu: float  # tokenized and lowercase, as is the next
    test_bleu: float
    dev_perplexity: float


Curve = Mapping[float, Point]  # by share


def selection_curves(models: Models, system: Trained) -> dict[Method, Curve]:
    """Each LM in turn replaces the system's only one. Its table and its weights stay.

    All methods end at the whole pool.
    """
    shares, methods = sorted(set(models.selection.shares)), get_args(Method)
    parts = {
        (method, share): models.all.select(method, method, share)
        for method in methods
        for share in shares
    }
    found = models.run.each([*parts.values(), models.all], lambda p: _measure(models, system, p))
    return {
        method: {share: found[parts[method, share]] for share in shares} | {1.0: found[models.all]}
        for method in methods
    }


def best_share(curve: Curve) -> float:
    """By dev BLEU, short of the whole pool. Of equals, the smallest."""
    return max((share for share in curve if share < 1), key=lambda share: curve[share].dev_bleu)


def _measure(models: Models, system: Trained, part: Part) -> Point:
    run, data = models.run, models.data

    def compute() -> Point:
        corpora, order = models.corpora(part), models.training.lm_order
        text = corpora.texts(part)[1]
        # Every LM has the words of all corpora, so that none gains by knowing fewer.
        with open_job(run.steps.folder / "stage", models.resources) as job:
            lm = estimate_kneser_ney(text, order, (), text.vocabulary, strip_markers=True, job=job)
            translator = _with_language_model(system.load(run.device), lm)
            scores = []
            for corpus in data.dev, data.test:
                chunks = translator.chunks(corpus.source)
                tokens = [line for chunk in chunks for line in translator.decode(chunk.inputs)]
                references = [models.encode(lines, "target") for lines in corpus.references]
                scores.append(Bleu(references, "none", device=run.device).corpus_score(tokens))
            return Point(scores[0], scores[1], _perplexity(lm, models))

    name = f"of {part.share:.0%} by {part.name}" if part.method else "of the whole pool"
    inputs = (system, models.identify(part), data.test_sets)
    return Point(*run.value(f"trial of the LM, {name}", inputs, compute))


def _with_language_model(translator: Translator, lm: NGramModel) -> Translator:
    features = [
        LanguageModel(lm, f.name) if isinstance(f, LanguageModel) else f
        for f in translator.features
    ]
    return translator.replace(features=features)


def _perplexity(lm: NGramModel, models: Models) -> float:
    text = Text.from_lines(models.encode(models.data.dev.target, "target"))
    scores = lm.score_words(text.ids_in(lm.vocabulary, lm.unknown_word))
    return 10 ** -float(scores.values.double().mean())
