"""The command: thin click modules over the library."""

import atexit
import gc


def spare_the_collector() -> None:
    """Looking for garbage among the imports, and again at exit, is an eighth of a short command."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
