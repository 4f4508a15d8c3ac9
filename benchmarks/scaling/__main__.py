import argparse
import contextlib
import gc
import importlib
import logging

from benchmarks import scaling
from benchmarks.scaling.harness import Case, compare
from benchmarks.support.measure import ResultTable

PARTS = ["scoring", "mutes", "state", "inputs", "files", "outages", "commands"]

parser = argparse.ArgumentParser(description=scaling.__doc__.partition("\n")[0])
parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
arguments = parser.parse_args()
logging.basicConfig()  # Otherwise the first command would tie the log to its own output.
logging.disable(logging.WARNING)
gc.set_threshold(200_000)  # As the command line does.
for part in arguments.only:
    module = importlib.import_module(f"benchmarks.scaling.{part}")
    table = ResultTable(f"Processor time against a tenth of the size: {part}")
    with getattr(module, "surroundings", contextlib.nullcontext)():
        gc.freeze()  # Otherwise each collection would search all that has been imported.
        for each in vars(module).values():
            if isinstance(each, Case):
                compare(each, table, arguments.quick)
