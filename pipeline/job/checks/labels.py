"""Telling labels that are unlike the latest version's."""

from collections import Counter
from collections.abc import Iterator

from malmoi.transforms.core.columns import TRAIN

from ...config.sections import Gates
from ...versions.drift import Drift, label_counts
from ...versions.gates import Failure
from ...versions.manifest import Manifest
from ...versions.statistics import Statistics

_MANY_NEW_CLASSES = 10
_FAR_FEWER = 0.25


def odd_labels(
    gates: Gates, where: str, drift: Drift, latest: tuple[Manifest, Statistics], new: tuple[Manifest, Statistics]
) -> Iterator[Failure]:
    """`new` is the version to be, with the statistics of only its new files."""
    histograms = [each.histograms.get(TRAIN, {}).get("labels", Counter()) for _, each in (latest, new)]
    then, now = label_counts([latest[0], new[0]], histograms)
    known = {*then, *(latest[0].label_names or ())}
    unknown = {name: count for name, count in now.items() if name not in known}
    is_flood = len(unknown) > len(known) or 2 * sum(unknown.values()) > now.total()
    if then and len(unknown) >= _MANY_NEW_CLASSES and is_flood:
        message = f"it brings {len(unknown):,} new classes, to the {len(known):,} of {drift.since}; check its columns"
        yield Failure("new_classes", where, message)
    elif drift.has_sharp_label_drift and not gates.is_given("max_drift"):
        message = f"its labels are at a distance of {drift.label_distance:.2f} from those of {drift.since}"
        yield Failure("sharp_drift", where, message)

    once = [name for name, count in unknown.items() if count == 1 and not name[-1:].isdecimal()]
    if latest[0].label_names and len(once) == 1 and any(name.startswith(once[0]) for name in known):
        yield Failure(
            "new_classes", where, "one record's class is the start of another's name; the file may be cut off"
        )
    # Among several labels, a record with none is no unlabelled one.
    before, after = (labels.total() / records for labels, records in zip((then, now), drift.records, strict=True))
    if new[0].label_type == "multi" and gates.max_unlabelled_rate is not None and after < _FAR_FEWER * before:
        yield Failure("max_unlabelled_rate", where, f"its records have {after:.1f} labels each, and had {before:.1f}")
