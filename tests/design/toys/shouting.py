"""A toy cleaning step: leave out the records that are all capitals."""

import pyarrow.compute as pc

from malmoi.transforms.cleaning.step import RecordFilter


class Shouting(RecordFilter):
    drop_shouting: bool = False

    def unwanted(self, texts):
        return pc.utf8_is_upper(texts[0]).to_numpy(zero_copy_only=False)
