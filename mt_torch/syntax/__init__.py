"""Source trees and heads: CoNLL-U, bracketed trees, and spaCy as a parser."""
