"""Mitosis detection (Annuscheit and Krumnow, 2022), with MIDOG's metric and files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
