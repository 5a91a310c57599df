"""The algorithm. Of the rest of this package it imports only ``_util``."""

from . import scores as scores
