"""Hide recorded cells under a chosen mechanism (Schouten, Lugtig and Vink 2018)."""

from reknit.amputation.choice import MECHANISMS, Amputation, ampute, choose_cells
from reknit.amputation.hideable import blank

__all__ = ["MECHANISMS", "Amputation", "ampute", "blank", "choose_cells"]
