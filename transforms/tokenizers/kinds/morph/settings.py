"""The keys of the `tokenizer` section that choose and set up an analyzer."""

import re
import unicodedata
from typing import Annotated, Literal

from .... import storage
from ....errors import UserError
from ....settings import IsPath, Names, Settings
from .analyzers import Words

_TAG = re.compile(r"NN[GPB]|NNBC|N[PR]|V[VAX]|MM|MA[GJ]|IC|X(R|PN|S[NVA])|J(K[SCGOBVQ]|X|C)|E(P|F|C|T[NM])|S[LHN]|Noun")


class AnalyzerSettings(Settings):
    analyzer: Literal["mecab", "kiwi", "okt", "komoran", "kkma", "hannanum"] = "mecab"

    @property
    def needs_java(self) -> bool:
        return self.analyzer not in ("mecab", "kiwi")


class MorphSettings(AnalyzerSettings):
    pos_tags: bool = False
    keep_pos: Names = ()
    stem: bool = False
    norm: bool = False
    user_words: Annotated[tuple[str, ...] | str, IsPath()] = ()

    @property
    def rewrites_text(self) -> bool:
        """Whether the tokens cannot be found again in the text."""
        return self.analyzer == "okt" and (self.stem or self.norm)


def word_lines(source: tuple[str, ...] | str) -> tuple[str, ...]:
    """The entries of `user_words`, from the list or the file, without blank lines and comments."""
    if isinstance(source, str):
        source = tuple(
            line for line in storage.read_setting("tokenizer.user_words", source).splitlines() if line[:2] != "# "
        )
    return tuple(dict.fromkeys(filter(None, (unicodedata.normalize("NFC", line).strip() for line in source))))


def user_words(settings: MorphSettings) -> Words:
    """Each word with its tag, which stands behind a tab, a space, a comma or a slash. By default it is a name."""
    words = []
    for line in word_lines(settings.user_words):
        parts = re.fullmatch(r"(.*?\S)\s*([\s,/])\s*(\w+)", line)
        tag = parts and (parts[3] if parts[3] == "Noun" else parts[3].upper())
        if parts and tag and _TAG.fullmatch(tag) and (parts[3] == tag or "\t" in line or len(tag) > 2):
            words.append((" ".join(parts[1].split()), "NNG" if tag == "Noun" else tag))
        elif "\t" in line:
            raise UserError(f"tokenizer.user_words: {line!r} should be a word, or a word and a tag such as NNP or NNG")
        else:
            words.append((" ".join(line.split()), "NNP"))
    return tuple(words)
