"""The files that describe a version to people and catalogues: the report, the dataset card and the Croissant record."""

from .card import CARD, render_card
from .croissant import CROISSANT, render_croissant
from .page import REPORT, render_failure, render_report

__all__ = ["CARD", "CROISSANT", "REPORT", "render_card", "render_croissant", "render_failure", "render_report"]
