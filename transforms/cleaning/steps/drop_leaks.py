"""`clean.drop_leaks`: leave out the records of train that another split has too."""

from ...settings import Settings
from ..step import CleaningStep

DROP_LEAKS = "drop_leaks"


class DropLeaksSettings(Settings):
    drop_leaks: bool = True


class DropLeaks(CleaningStep[DropLeaksSettings]):
    name = DROP_LEAKS
    settings = DropLeaksSettings

    def is_on(self, settings: DropLeaksSettings) -> bool:
        """It has no work within a batch. The job fingerprints the records whenever there are several splits."""
        return False
