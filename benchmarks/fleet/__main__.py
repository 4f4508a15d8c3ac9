import argparse

from benchmarks import fleet
from benchmarks.fleet import budget, on_call

parser = argparse.ArgumentParser(description=fleet.__doc__)
parser.add_argument("--quick", action="store_true")
parser.add_argument("--model", default="auto")
arguments = parser.parse_args()
budget.main(arguments.quick, arguments.model)
if not arguments.quick:
    on_call.main()
