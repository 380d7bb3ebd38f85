"""Putting morphemes back into words, as far as they tell where they belong."""

import re
import unicodedata
from collections.abc import Iterable

# In the Sejong tags, Hannanum's and Okt's: particles, endings, suffixes, the copula and closing punctuation.
_ATTACHED_TAG = re.compile(r"[JE][A-Z]*|XS[A-Z]|VCP|S[FC]|Josa|(Pre)?Eomi|Suffix")
# Without tags: those that are hardly ever words of their own. So 이, 가 and 도 stay apart.
_PARTICLES = "은 는 을 를 의 에 에서 에게 께서 으로 로 으로서 로서 부터 까지 처럼 마다 조차 이라고 라고 이랑 와 과 들"
_ENDINGS = (
    "다 았 었 였 겠 습니다 습니까 입니다 어요 아요 에요 예요 네요 지만 는데 으면 으며 면서 어서 아서 도록 는다 고"
)
_MARKS = frozenset(".,?!")
_ATTACHED_FORMS = _MARKS.union(_PARTICLES.split(), _ENDINGS.split())
_FINALS = dict(zip("ㄴㄹㅁㅂᄂᄅᄆᄇ", "ᆫᆯᆷᆸ" * 2, strict=True))


def join_morphemes(morphemes: Iterable[tuple[str, str]]) -> str:
    """Join forms, each with its tag or an empty one. A lone consonant closes a syllable: 가, ㄴ다 is 간다."""
    words: list[str] = []
    for form, tag in morphemes:
        is_attached = _ATTACHED_TAG.fullmatch(re.split("[-+]", tag)[0]) or form in (_MARKS if tag else _ATTACHED_FORMS)
        if words and (is_attached or "ᆨ" <= form[:1] <= "ᇂ"):
            closed = unicodedata.normalize("NFC", words[-1][-1:] + _FINALS.get(form[:1], form[:1]))
            words[-1] = words[-1][:-1] + closed + form[1:] if len(closed) == 1 else words[-1] + form
        else:
            words.append(form)
    return " ".join(words)
