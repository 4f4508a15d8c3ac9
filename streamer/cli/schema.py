"""`streamer schema`: prints the JSON Schema of the input or the output."""

import argparse
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "of", choices=["input", "output"], help="Native input events, or published alerts."
    )


def main(arguments: argparse.Namespace) -> None:
    from streamer.formats.json_schemas import input_schema, output_schema

    print(json.dumps(input_schema() if arguments.of == "input" else output_schema(), indent=2))
