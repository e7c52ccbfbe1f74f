"""Stored values that are an array. Pickled tables name this module."""

import numpy as np


class ArrayPixels:
    """An image that is an array, perhaps a memory-mapped one."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, array.shape
        self.nbytes = 0 if isinstance(array, np.memmap) else array.nbytes

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return np.asarray(self.array[top:bottom, left:right])
