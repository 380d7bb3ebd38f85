"""A toy cleaning step: leave out the records that are all capitals."""

import pyarrow.compute as pc

from malmoi.transforms.cleaning.step import RecordFilter
from malmoi.transforms.settings import Settings


class ShoutingSettings(Settings):
    drop_shouting: bool = False


class Shouting(RecordFilter):
    name = "drop_shouting"
    settings = ShoutingSettings

    def unwanted(self, texts, settings):
        return pc.utf8_is_upper(texts[0]).to_numpy(zero_copy_only=False)
