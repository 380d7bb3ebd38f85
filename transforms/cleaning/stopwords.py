"""Stop words from a list, a file or a built-in list."""

from importlib.resources import files

from .. import storage
from ..errors import UserError
from .settings import BUILT_IN_STOPWORDS, CleanSettings


def load_stopwords(settings: CleanSettings) -> CleanSettings:
    """The settings with the words themselves in place of a list's name or a file, which workers may not have."""
    source = settings.stopwords
    if not isinstance(source, str):
        return settings
    if source in BUILT_IN_STOPWORDS:
        words = files(__package__).joinpath(f"stopwords_{source}.txt").read_text("utf-8").split()
    elif not storage.exists(source):
        raise UserError(f"clean.stopwords: {source} is no file; give a list, a file, {' or '.join(BUILT_IN_STOPWORDS)}")
    else:
        try:
            words = storage.read(source).decode("utf-8-sig").split()
        except UnicodeDecodeError:
            raise UserError(f"clean.stopwords: {source} is not UTF-8; save it again as UTF-8") from None
    return settings.model_copy(update={"stopwords": tuple(sorted(set(words)))})
