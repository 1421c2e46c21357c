"""The optional libraries, and the extras of the package that install them."""

from importlib.util import find_spec

from mt_torch.core.errors import InputError

# Each extra's module, and what it is needed for. `devices.py` explains a missing CUDA extra.
EXTRAS = {
    "chinese": ("rjieba", "Chinese"),
    "neural": ("transformers", "a causal LM"),
    "parse": ("spacy", "parsing"),
    "plot": ("matplotlib", "a plot"),
    "turkish": ("zemberek", "Turkish morphology"),
}


def require_extra(extra: str, alternative: str = "") -> None:
    """Raise unless the extra is installed. `alternative` says how to do without it."""
    module, purpose = EXTRAS[extra]
    if find_spec(module) is None:
        remedy = f"pip install 'mt-torch[{extra}]'" + (alternative and f", or {alternative}")
        raise InputError(f"{purpose} needs the '{extra}' extra, for {module}; {remedy}")
