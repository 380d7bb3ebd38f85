"""Reading `tokenizer.user_words`, the words that an analyzer is to keep whole."""

import re
import unicodedata
from functools import lru_cache

from .... import storage
from ....errors import UserError
from .analyzers import Words

_TAG = re.compile(r"NN[GPB]|NNBC|N[PR]|V[VAX]|MM|MA[GJ]|IC|X(R|PN|S[NVA])|J(K[SCGOBVQ]|X|C)|E(P|F|C|T[NM])|S[LHN]|Noun")


def word_lines(source: tuple[str, ...] | str) -> tuple[str, ...]:
    """The lines of `user_words`, from the list or the file, without blank lines and comments."""
    if isinstance(source, str):
        source = tuple(
            line for line in storage.read_setting("tokenizer.user_words", source).splitlines() if line[:2] != "# "
        )
    return tuple(dict.fromkeys(filter(None, (unicodedata.normalize("NFC", line).strip() for line in source))))


@lru_cache(maxsize=4)
def tagged_words(source: tuple[str, ...] | str) -> Words:
    """Each word with its tag, which stands behind a tab, a space, a comma or a slash. By default it is a name."""
    words = []
    for line in word_lines(source):
        parts = re.fullmatch(r"(.*?\S)\s*([\s,/])\s*(\w+)", line)
        tag = parts and (parts[3] if parts[3] == "Noun" else parts[3].upper())
        if parts and tag and _TAG.fullmatch(tag) and (parts[3] == tag or "\t" in line or len(tag) > 2):
            words.append((" ".join(parts[1].split()), "NNG" if tag == "Noun" else tag))
        elif "\t" in line:
            raise UserError(f"tokenizer.user_words: {line!r} should be a word, or a word and a tag such as NNP or NNG")
        else:
            words.append((" ".join(line.split()), "NNP"))
    return tuple(words)
