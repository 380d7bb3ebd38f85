"""A user's function in pure Python, for the job `function`."""


def squeeze(text: str) -> str:
    """Keep the letters, digits and spaces, and at most two of a kind in a row."""
    kept: list[str] = []
    for character in text:
        if (character.isalnum() or character.isspace()) and kept[-2:] != [character, character]:
            kept.append(character)
    return "".join(kept)
