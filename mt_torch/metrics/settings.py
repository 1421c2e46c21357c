"""The settings of evaluation. Importing them does not load torch."""

from typing import Literal

from mt_torch.settings import MAX_SEED, Settings, setting

MetricName = Literal["bleu", "chrf", "ter", "nist", "wer"]
TunedMetric = Literal["bleu", "chrf", "wer", "bleu+chrf"]
TokenizerName = Literal["auto", "13a", "intl", "zh", "char", "ja-mecab", "ko-mecab", "none"]


class EvaluationSettings(Settings):
    """Which scores to compute, and on what form of the text."""

    metrics: tuple[MetricName, ...] = setting(
        ("bleu", "chrf", "ter", "nist"), "The scores to compute.", flag=False, min_length=1
    )
    lowercase: bool | None = setting(
        None, "Ignore case or not.", flag="--lowercase/--cased", shown="only TER ignores it"
    )
    punctuation: bool = setting(True, "Score punctuation, or remove it.")
    tokenizer: TokenizerName = setting("auto", "How words are told apart; auto goes by the script.")
    recut: bool = setting(False, "Re-cut the translations to the first reference's lines.")
    samples: int = setting(1000, "Bootstrap samples, for several systems.", ge=1, le=1_000_000)
    seed: int = setting(0, "Seed of the bootstrap.", ge=0, le=MAX_SEED)
