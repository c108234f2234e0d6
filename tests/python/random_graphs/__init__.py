"""Seeded random small graphs that know their own results."""

from .graph import Graph
from .motifs import MOTIFS, grow

__all__ = ["MOTIFS", "Graph", "grow"]
