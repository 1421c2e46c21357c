"""Finds the words and marks of any script, by Unicode's properties alone.

Tokens keep what cannot be guessed from their neighbours: marks within a word, the direction of a
quotation mark, and spacing that is unusual. `Typography` learns the usual spacing.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

import regex

from mt_torch.errors import require_extra
from mt_torch.languages import find_language

SPACE = "␣"  # the token for a space where spaces do not separate words
JOIN = "⁀"  # the token for no space between a word and a mark that faces away from it
OPENING_QUOTES, CLOSING_QUOTES = "“‘", "”’"  # the tokens for double and single ones of any style

_MAX_CHUNKS = 1 << 20
# In remembered tokens, these mark a chunk without any, and an end of one that is unspaced.
_NOTHING, _EDGE = "\0", "\1"
_SPACE_AT_EDGE = re.compile("\1 \1?| \1")
_ALPHABETIC = r"[^\W\d_\u0e00-\U0010ffff]+"  # The unspaced scripts all come later.
_SIMPLE = re.compile(rf"({_ALPHABETIC}(?:['-]{_ALPHABETIC})*)([,.?!:;)]?)")
# What a placeholder or a number leaves behind, as in `{name}'s` and `l'{name}`.
_LONE_CLITIC = re.compile(r"(['’]s|(?:[dl]|qu)['’])([,.?!:;)]?)", re.IGNORECASE)
_HAN_AND_KANA = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ〆ﾞﾟ"
_IN_DICTIONARIES = rf"{_HAN_AND_KANA}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"  # ICU's
_UNSPACED = (
    rf"[{_IN_DICTIONARIES}\p{{Tibetan}}\p{{lb=SA}}\p{{lb=AK}}\p{{lb=AS}}[\p{{lb=ID}}&&\p{{Lo}}]"
    r"[\p{P}&&[\p{ea=W}\p{ea=F}\p{ea=H}]]--\p{Hangul}]"
)
_EXTENDING = r"\p{M}\p{Cf}\p{Emoji_Modifier}"  # Cf has the joiners.
_LETTER = rf"[[\p{{L}}\p{{WB=ALetter}}--{_UNSPACED}--\p{{So}}]\p{{N}}\p{{Co}}]"
_LETTERS = rf"{_LETTER}[{_LETTER}{_EXTENDING}]*"
_SINGLE, _DOUBLE = "'’‘‚‛´", '"“”„‟«»'
_INNER_MARK = (
    rf"[\p{{WB=MidLetter}}\p{{WB=MidNumLet}}\p{{Pc}}\p{{lb=HH}}&@{_SINGLE}\-‐‑֊־--[–‒：．]]"
    r"|(?<=\d)[\p{WB=MidNum}/：．--[，；]](?=\d)"
    r'|(?<=\p{Hebrew})"(?=\p{Hebrew})'
)
_HYPHEN = rf"(?<![-‐‑])[-‐‑](?![\-‐‑{_EXTENDING}])"
_PIECE = regex.compile(
    rf"""(?V1)(?P<word>\d+['’]\d+["”]"""  # feet and inches
    rf"|(?:{_HYPHEN})?(?:(?<![\w\p{{P}}--[\p{{Ps}}\-]])\.(?=\d))?"
    rf"{_LETTERS}(?:(?:{_INNER_MARK}){_LETTERS})*(?:{_HYPHEN})?)"
    rf"|(?P<run>(?:[\p{{L}}&&[{_IN_DICTIONARIES}]][{_EXTENDING}]*)+)"
    rf"|[\p{{L}}&&\p{{Tibetan}}][[\p{{L}}&&\p{{Tibetan}}]{_EXTENDING}]*[་༌]?"  # a syllable
    rf"|(?:\.\.+|--+)[{_EXTENDING}]*|(?:\X(?<=\u200d))*\X"
)
_is_han = regex.compile(r"\p{Han}+").fullmatch
_GRAPHEME = regex.compile(r"\X")
_ANY_UNSPACED = regex.compile(f"(?V1){_UNSPACED}")
_ENDS_UNSPACED = regex.compile(rf"(?V1r){_UNSPACED}[{_EXTENDING}]*")
_INNER_APOSTROPHE = regex.compile(r"(?<!\d)'|'(?!\d)")
_STRAIGHT = str.maketrans(dict.fromkeys(_SINGLE, "'") | dict.fromkeys("‐‑", "-") | {"”": '"'})
_OPENS = regex.compile(r"[\p{Ps}\p{Pd}“‘¿¡:]|.+'").fullmatch
_CLOSES = regex.compile(r"[\p{Pe}\p{Term}\p{Pd}]|-[^-].*").fullmatch
_SPACED_LETTER = rf"[\p{{L}}\p{{M}}--{_UNSPACED}]"
_CLOSED_GAP = regex.compile(
    rf'(?V1)(?<=(?<!\S)(?:[\p{{Pe}}\p{{Term}}”’%--{_UNSPACED}]|(?<!^)")) (?={_SPACED_LETTER})'
    rf'|(?<={_SPACED_LETTER}) (?=[\p{{Ps}}“--{_UNSPACED}]|" {_SPACED_LETTER})'
)
_INNER_STOP = regex.compile(r" \. (?=[\w,])")
_INITIALS = r"(?:\p{L}{1,2}\.)+\p{L}{1,2}"
_ABBREVIATION = regex.compile(rf"\p{{Lu}}|[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{{1,3}}|{_INITIALS}")
_LAST_INITIALS = regex.compile(rf"(?<=(?:^| ){_INITIALS}) \.$")
_LATIN_WORD = regex.compile(r"([0-9A-Za-zÀ-ɏ]+(?:[.'-][0-9A-Za-zÀ-ɏ]+)*)")  # 3.5, e-mail


def starts_unspaced(token: str) -> bool:
    return bool(_ANY_UNSPACED.match(token))


def ends_unspaced(token: str) -> bool:
    return bool(_ENDS_UNSPACED.match(token))


class WordFinder(dict[str, str]):
    """Remembers the tokens of each chunk between spaces that it has seen."""

    def __init__(self, language: str, respell: Callable[[str], str], keeps_spaces: bool) -> None:
        """`respell` comes first. Only `keeps_spaces` writes the tokens `SPACE` and `JOIN`."""
        self._language = find_language(language)
        self._jieba = load_jieba() if self._language.segmenter == "jieba" else None
        self._respell, self._keeps_spaces = respell, keeps_spaces

    def tokenize(self, line: str) -> str:
        tokens = " ".join(map(self.__getitem__, line.split()))
        if _NOTHING in tokens:
            tokens = " ".join(tokens.replace(_NOTHING, "").split())
        if _EDGE in tokens:
            tokens = _SPACE_AT_EDGE.sub(f" {SPACE} ", tokens.strip(_EDGE))
        if tokens[:1] == "-" and tokens[1:2].isalpha():  # It starts a turn in a dialogue.
            tokens = f"- {tokens[1:]}"
        if " . " in tokens:
            tokens = _join_abbreviations(tokens)
        if "." in tokens[-5:-3]:  # The last stop of `U.S.` may also end the sentence.
            tokens = _LAST_INITIALS.sub(". .", tokens)
        return " ".join(direct_quotes(tokens.split(" "))) if '"' in tokens else tokens

    def __missing__(self, chunk: str) -> str:
        if len(self) >= _MAX_CHUNKS:
            self.clear()
        self[chunk] = tokens = self._split(self._respell(chunk))
        return tokens

    def _split(self, chunk: str) -> str:
        """Most new chunks are a word of a spaced script, alone or before one mark."""
        if simple := _SIMPLE.fullmatch(chunk):
            word, mark = simple.groups()
            word = " ".join(self._split_at_apostrophes(word)) if "'" in word else word
            return f"{word} {mark}" if mark else word
        if self._language.apostrophe and (clitic := _LONE_CLITIC.fullmatch(chunk)):
            return " ".join(filter(None, clitic.groups())).translate(_STRAIGHT)
        pieces = [piece for part in chunk.split() for piece in self._pieces(part)]
        tokens = " ".join(self._with_quotes(pieces)) if pieces else _NOTHING
        if not self._keeps_spaces:
            return tokens
        tokens = _CLOSED_GAP.sub(f" {JOIN} ", tokens)
        return _EDGE * starts_unspaced(chunk) + tokens + _EDGE * ends_unspaced(chunk)

    def _pieces(self, chunk: str) -> Iterator[str]:
        for match in _PIECE.finditer(chunk):
            if match.lastgroup == "word":
                yield from self._split_at_apostrophes(match[0].translate(_STRAIGHT))
            elif match.lastgroup == "run":
                yield from self._segment(match[0])
            else:
                yield "..." if match[0] == "…" else match[0]

    def _split_at_apostrophes(self, word: str) -> list[str]:
        side = self._language.apostrophe
        if side is None or "'" not in word:
            return [word]
        return _INNER_APOSTROPHE.sub("' " if side == "prefix" else " '", word).split(" ")

    def _segment(self, run: str) -> Iterable[str]:
        if self._jieba and _is_han(run):
            return self._jieba(run)
        from icu4py.breakers import WordBreaker

        return _whole_graphemes(WordBreaker(run, "und"), run)

    def _with_quotes(self, pieces: list[str]) -> list[str]:
        """A quotation mark faces what it touches. Where that leaves doubt, its shape decides."""
        tokens: list[str] = []
        for piece, after in zip(pieces, [*pieces[1:], ""], strict=True):
            if piece in _SINGLE or piece in _DOUBLE:
                kind, before = int(piece in _SINGLE), tokens[-1] if tokens else ""
                is_elision = kind and self._language.apostrophe == "prefix" and before.isalpha()
                if is_elision and after and after in '"“«(':
                    tokens[-1] += "'"
                    continue
                may_open = not before or bool(_OPENS(before))
                may_close = not after or bool(_CLOSES(after))
                if may_open != may_close:
                    piece = (OPENING_QUOTES if may_open else CLOSING_QUOTES)[kind]
                elif piece in "«„“‟‘‚‛":
                    piece = OPENING_QUOTES[kind]
                elif piece in "»”" or (kind and before) or (not kind and "“" in tokens[-3:]):
                    piece = CLOSING_QUOTES[kind]
                elif kind:
                    piece = "'"
            tokens.append(piece)
        return tokens


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_ANY_UNSPACED.search(text))


def load_jieba() -> Callable[[str], list[str]]:
    """Without its HMM, jieba leaves an unlisted word as characters, which can be translated."""
    require_extra("chinese")
    import rjieba

    return lambda text: rjieba.cut(text, hmm=False)


def segment_chinese(line: str) -> str:
    """Put spaces between the words, and change nothing else."""
    parts, cut = _LATIN_WORD.split(line), load_jieba()
    parts[::2] = [" ".join(cut(part)) for part in parts[::2]]
    return " ".join(" ".join(parts).split())


def split_characters(line: str) -> str:
    """A token for each grapheme cluster, and `SPACE` around words, so that phrases see ends."""
    words = [
        " ".join(_GRAPHEME.findall(word)) for word in unicodedata.normalize("NFC", line).split()
    ]
    return f" {SPACE} ".join(["", *words, ""]).strip(" ") if words else ""


def join_characters(lines: Iterable[str]) -> list[str]:
    return [" ".join(line.replace(" ", "").replace(SPACE, " ").split()) for line in lines]


def direct_quotes(tokens: list[str]) -> list[str]:
    """Straight quotes alternate, but one that ends a clause closes what an earlier line opened."""
    is_open = False
    for place, (token, after) in enumerate(zip(tokens, [*tokens[1:], "."], strict=True)):
        if token == '"':
            is_open = not is_open and (place == 0 or after not in ".,;:!?)]。、，")
            tokens[place] = "“" if is_open else "”"
        elif token in ("“", "”"):
            is_open = token == "“"
    return tokens


def _whole_graphemes(words: Iterable[str], run: str) -> Iterator[str]:
    """A dictionary may cut a cluster of an unknown word, or at a joiner."""
    ends, start, end = {match.end() for match in _GRAPHEME.finditer(run)}, 0, 0
    for word in words:
        end += len(word)
        if end == len(run) or (end in ends and run[end - 1] not in "\u200c\u200d"):
            yield run[start:end]
            start = end


def _join_abbreviations(tokens: str) -> str:
    """A full stop stays with Mr, J and U.S, and wherever the sentence visibly goes on."""
    is_cased = not tokens.islower()

    def join(stop: regex.Match[str]) -> str:
        word = tokens[tokens.rfind(" ", 0, stop.start()) + 1 : stop.start()]
        after = tokens[stop.end()]
        goes_on = word[-1].isalnum() and (after == "," or (is_cased and after.islower()))
        return ". " if goes_on or _ABBREVIATION.fullmatch(word) else stop[0]

    return _INNER_STOP.sub(join, tokens)
