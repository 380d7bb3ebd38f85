"""Users' functions in pure Python: a quick one for the job `function`, and a slow one for `slow_function`."""

import hgtk


def squeeze(text: str) -> str:
    """Keep the letters, digits and spaces, and at most two of a kind in a row."""
    kept: list[str] = []
    for character in text:
        if (character.isalnum() or character.isspace()) and kept[-2:] != [character, character]:
            kept.append(character)
    return "".join(kept)


def spell_out(text: str) -> str:
    """Write each syllable as its letters."""
    return str(hgtk.text.decompose(text))
