"""Label cells: checked as they are read, given a type once all are known, and then turned into numbers."""

from .cells import check_labels
from .census import LabelCensus, take_census
from .deciding import decide_labels
from .mapping import Labels
from .several import read_several_labels

__all__ = ["LabelCensus", "Labels", "check_labels", "decide_labels", "read_several_labels", "take_census"]
