"""python -m benchmarks [NAME...]: prints the table of docs/performance.md. Exits 1 on a miss."""

import importlib
import pkgutil
import sys
from pathlib import Path


def main():
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in modules if module.name not in ("__main__", "timing")]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}: choose from {', '.join(known)}")
    print("| Feature | Interface | Size | sgetools | Baseline | Ratio | Target |")
    print("|---" * 7 + "|")
    missed = False
    for name in sys.argv[1:] or known:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            print(row, flush=True)
            missed |= row.met is False
    sys.exit(missed)


main()
