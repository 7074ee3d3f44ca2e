"""Job arrays."""

from sgetools.arrays.ranges import prepare_array, submit_array

__all__ = ["prepare_array", "submit_array"]
