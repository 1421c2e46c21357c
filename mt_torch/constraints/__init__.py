"""Holds a translation to its input: numbers, addresses, placeholders, tags and terms."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.constraints.glossary import Glossary as Glossary
else:
    __getattr__, __dir__ = lazy_exports(__name__)
