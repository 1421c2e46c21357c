"""What can be chosen about morphology. Importing this does not load torch."""

from dataclasses import replace
from typing import Literal

from mt_torch.errors import InputError, StrPath
from mt_torch.languages import find_language
from mt_torch.settings import Settings, setting

LatticeWeight = Literal["mert", "sweep"]

NO_SCHEME = "none"
# Each notation's schemes, from least to most segmented.
SCHEMES = {
    "turkish": ("morph", "ms11", "ms13", "ms14", "ms15"),
    "arabic": ("words", "clitics", "article"),
    "marked": ("words", "coarse", "fine"),
}
DEFAULT_SCHEMES = {
    "turkish": ("ms11", "ms13", "ms15"),
    "arabic": ("words", "clitics", "article"),
    "marked": ("words", "coarse", "fine"),
}
DEFAULT_SINGLE_SCHEME = {"turkish": "ms15", "arabic": "clitics", "marked": "fine"}


def notation_name(language: str, analysed: bool) -> str | None:
    """None for raw text of a language that has no analyser."""
    own = find_language(language).morphology
    return "marked" if analysed and own != "turkish" else own


class MorphologySettings(Settings):
    """How the words of a Turkish or Arabic source are split."""

    schemes: tuple[str, ...] = setting(
        (),
        f"How source words are split; repeat for a lattice. Turkish: "
        f"{', '.join(SCHEMES['turkish'])}. Arabic: {', '.join(SCHEMES['arabic'])}. Or none.",
        flag="--scheme",
        shown="the language's",
    )
    analysed: bool = setting(False, "The source is in Oflazer's notation, or has + at its cuts.")
    treebank: StrPath | None = setting(None, "Arabic CoNLL-U, to train a clitic tagger on.")
    approximate: bool = setting(True, "Offer similar words for an unknown Turkish or Arabic one.")
    lattice_weight: LatticeWeight = setting("mert", "How the weight of the schemes is found.")

    def resolve(
        self, language: str, tokenized: bool = False, lattices: bool = True
    ) -> "MorphologySettings | None":
        """The same with the schemes named and in order, or None if words are to stay whole.

        Tokenized text is segmented only on request. `lattices` allows several schemes.
        """
        schemes = tuple(scheme.lower() for scheme in self.schemes)
        name = notation_name(language, self.analysed)
        is_requested = bool(schemes or self.analysed or self.treebank)
        if self.treebank and name != "arabic":
            raise InputError("a treebank is for raw Arabic text")
        if NO_SCHEME in schemes and (len(schemes) > 1 or self.analysed or self.treebank):
            raise InputError("none goes with no other scheme, analysed text or treebank")
        if NO_SCHEME in schemes or (not is_requested and (tokenized or name is None)):
            return self._check_sweep(None)
        if name is None:
            raise InputError(
                f"there is no analyser for '{language}'; mark the cuts in the text and say "
                "that it is analysed"
            )
        if unknown := [scheme for scheme in schemes if scheme not in SCHEMES[name]]:
            choices = ", ".join(SCHEMES[name])
            raise InputError(f"unknown scheme '{unknown[0]}' for this text; use {choices}")
        schemes = schemes or (DEFAULT_SCHEMES[name] if lattices else (DEFAULT_SINGLE_SCHEME[name],))
        schemes = tuple(scheme for scheme in SCHEMES[name] if scheme in schemes)
        if len(schemes) > 1 and not lattices:
            raise InputError("the BTG decoder needs a single scheme")
        return self._check_sweep(replace(self, schemes=schemes))

    def _check_sweep(self, resolved: "MorphologySettings | None") -> "MorphologySettings | None":
        if self.lattice_weight == "sweep" and (resolved is None or len(resolved.schemes) < 2):
            raise InputError("a sweep of the lattice weight needs a lattice of several schemes")
        return resolved
