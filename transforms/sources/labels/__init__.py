"""Label cells: checked as they are read, given a type once all are known, and then turned into numbers."""

from .cells import check_labels
from .deciding import decide_labels
from .mapping import Labels
from .several import read_several_labels
from .stats import LabelStats, count_labels

__all__ = ["LabelStats", "Labels", "check_labels", "count_labels", "decide_labels", "read_several_labels"]
