"""The NumPy array of annotations."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
