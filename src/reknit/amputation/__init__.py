"""Hide known cells under a chosen mechanism (Schouten, Lugtig and Vink 2018)."""

from reknit.amputation.blanking import blank
from reknit.amputation.choice import MECHANISMS, Amputation, ampute, choose_cells
from reknit.amputation.scores import SHAPES

__all__ = ["MECHANISMS", "SHAPES", "Amputation", "ampute", "blank", "choose_cells"]
