"""A long table of signals in fixed memory, with no peak lost."""

import numpy as np


class Envelope:
    """Keeps every row while they are few, and then the least and greatest values of ever longer stretches."""

    def __init__(self, columns: int, max_rows: int) -> None:
        self.width = 1
        """Rows in each stretch."""
        self._max_rows = max_rows
        self._rows = 0
        self._stretch = np.zeros(0, np.int64)
        self._low = self._high = np.zeros((0, columns))

    def add(self, table: np.ndarray) -> None:
        stretch = np.arange(self._rows, self._rows + len(table)) // self.width
        self._rows += len(table)
        self._stretch = np.concatenate([self._stretch, stretch])
        self._low, self._high = np.concatenate([self._low, table]), np.concatenate([self._high, table])
        self._merge()
        self._shrink_to(self._max_rows if self.width == 1 else self._max_rows // 4)

    def table(self) -> np.ndarray:
        """Two rows for each stretch, its least and its greatest values, unless every row was kept."""
        if self.width == 1:
            return self._low
        return np.stack([self._low, self._high], axis=1).reshape(-1, self._low.shape[1])

    def _shrink_to(self, rows: int) -> None:
        while len(self._stretch) > rows:
            self.width *= 2
            self._stretch //= 2
            self._merge()
            rows = self._max_rows // 4

    def _merge(self) -> None:
        starts = np.flatnonzero(np.diff(self._stretch, prepend=-1))
        self._stretch = self._stretch[starts]
        self._low, self._high = (
            np.minimum.reduceat(self._low, starts),
            np.maximum.reduceat(self._high, starts),
        )
