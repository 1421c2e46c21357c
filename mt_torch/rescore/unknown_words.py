"""Counts the tokens that the models do not know, which shows text that is prepared wrongly."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from mt_torch.tensors.hashing import ABSENT
from mt_torch.tensors.text import Text
from mt_torch.tensors.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

SUSPICIOUS_RATE = 0.1


@dataclass
class UnknownWords:
    """Token counts, by the name of a text and the model that reads it."""

    unknown: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)

    def count(self, name: str, text: Text, known: Vocabulary) -> None:
        counts = text.ids.values.bincount(minlength=len(text.vocabulary))
        self.unknown[name] += int(counts[text.vocabulary.ids_in(known) == ABSENT].sum())
        self.total[name] += len(text.ids.values)

    def update(self, other: "UnknownWords") -> None:
        self.unknown.update(other.unknown)
        self.total.update(other.total)

    @property
    def rates(self) -> dict[str, float]:
        return {name: self.unknown[name] / total for name, total in self.total.items() if total}

    def report(self) -> None:
        rates = ", ".join(f"{rate:.1%} of the {name}" for name, rate in self.rates.items())
        if max(self.rates.values(), default=0) > SUSPICIOUS_RATE:
            logger.warning(
                "Many words are unknown: %s. Check the languages, the tokenization and the casing "
                "against the models'; subwords need --subwords.",
                rates,
            )
        elif rates:
            logger.info("Unknown words: %s.", rates)
