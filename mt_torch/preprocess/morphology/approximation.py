"""Lexical approximation (FBK section 1.3): training words that stand in for an unknown one."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from rapidfuzz.distance import Indel

from mt_torch.lattice.respelling import Paths
from mt_torch.preprocess.morphology.model import Notation

SIMILAR_WORDS = 3
RANK_STEP = -0.5  # the log weight of a stand-in, relative to the one before


class KnownSegments:
    """The segments that a system can translate on their own."""

    def __init__(self, translations: Mapping[str, int], notation: Notation) -> None:
        """`translations` counts each segment's, which tells how common it is."""
        self.translations, self.notation = translations, notation

    def similar(self, segment: str) -> list[str]:
        """Those with the same root, by the distance of their affixes and then the commonest."""
        pieces, own = self.notation.pieces, self.notation.pieces(segment)
        roots = self.notation.roots(segment)
        related = {word for root in roots for word in self._by_root.get(root, ())}
        ranked = sorted(
            (Indel.normalized_distance(own, pieces(word)), -self.translations[word], word)
            for word in related
        )
        return [word for _, _, word in ranked[:SIMILAR_WORDS]]

    def repair(self, paths: Paths, stand_ins: int) -> Paths:
        """If every path has an unknown segment, offer up to `stand_ins` similar ones in its place.

        One that has none loses its tags, which must not reach the translation.
        """
        if any(all(map(self.translations.__contains__, segments)) for segments in paths):
            return paths
        repaired: Paths = {}
        for segments, score in paths.items():
            columns = [self._column(segment, stand_ins) for segment in segments]
            for rank in range(max(map(len, columns))):
                chosen = (column[min(rank, len(column) - 1)] for column in columns)
                if path := tuple(filter(None, chosen)):
                    repaired.setdefault(path, score + RANK_STEP * rank)
        return repaired or paths

    def _column(self, segment: str, stand_ins: int) -> list[str]:
        if segment in self.translations:
            return [segment]
        return (self.similar(segment)[:stand_ins] if stand_ins else []) or [
            self.notation.plain(segment)
        ]

    @cached_property
    def _by_root(self) -> defaultdict[str, list[str]]:
        by_root = defaultdict(list)
        for word in self.translations:
            for root in self.notation.roots(word):
                by_root[root].append(word)
        return by_root
