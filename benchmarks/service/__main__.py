import argparse
import importlib
import tempfile

from benchmarks import service
from benchmarks.service.bench import ServiceBench
from tests.broker import Broker

PARTS = ["throughput", "sharing", "durability", "latency", "churn"]

parser = argparse.ArgumentParser(description=service.__doc__.partition(".")[0])
parser.add_argument("--quick", action="store_true", help="Too small for its figures to count.")
parser.add_argument("--only", choices=[*PARTS, "python_peers"], nargs="+", default=PARTS)
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as folder, Broker(folder, flags=()) as broker:
    bench = ServiceBench(broker.bootstrap, folder, 0.01 if arguments.quick else 1)
    for part in arguments.only:
        importlib.import_module(f"benchmarks.service.{part}").measure(bench)
