"""Runs on a compute node for the Executor: worker.py FOLDER OFFSET ID.

It is started as a plain script, so that a call does not pay for importing sgetools.
"""

from __future__ import annotations

import os
import pickle
import sys
import traceback
from typing import Any

FORMAT = 1


def result_path(folder: str, row: int) -> str:
    return os.path.join(folder, "results", str(row // 1000), str(row))


def _failure(error: BaseException) -> tuple[bytes, str]:
    import cloudpickle  # type: ignore[import-untyped]

    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    sys.stderr.write(text)
    try:
        data = cloudpickle.dumps(error)
        pickle.loads(data)
    except Exception:
        data = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return data, text


def main(folder: str, offset: int, row: int) -> int:
    """Writes a pair for each call: its pickled outcome, and its traceback if it raised."""
    with open(os.path.join(folder, "calls"), "rb") as file:
        version, sys.path[:] = pickle.load(file)
        if version != FORMAT:
            sys.exit(f"the calls have format {version}, and this sgetools reads {FORMAT}")
        import cloudpickle

        pickled_function = pickle.load(file)
        file.seek(offset)
        calls = pickle.load(file)
    function: Any = None
    outcomes = []
    for call in calls:
        try:
            if function is None:
                function = pickle.loads(pickled_function)
            args, kwargs = pickle.loads(call)
            outcomes.append((cloudpickle.dumps(function(*args, **kwargs)), ""))
        except BaseException as error:
            outcomes.append(_failure(error))
    path = result_path(folder, row)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.urandom(4).hex()}"
    with open(draft, "wb") as output:
        pickle.dump(outcomes, output)
    os.replace(draft, path)
    return int(any(text for _, text in outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
