"""Measures qkit beside other runtimes. Each suite has its own --help."""

import argparse
import sys

import qkit
from bench import data
from bench.suites import accuracy, speed

# A suite is a module with a docstring, add_options(parser) and run(options).
SUITES = {"speed": speed, "accuracy": accuracy}
DEFAULT_SUITE = "speed"


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    subparsers = parser.add_subparsers(
        dest="suite", metavar="SUITE", help=f"default: {DEFAULT_SUITE}"
    )
    for name, suite in SUITES.items():
        description = suite.__doc__ or ""
        suite_parser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=data.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        data.add_options(suite_parser)
        suite.add_options(suite_parser)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = [DEFAULT_SUITE, *arguments]
    return parser.parse_args(arguments)


def main() -> None:
    options = parse(sys.argv[1:])
    try:
        SUITES[options.suite].run(options)
    except (data.UnavailableError, qkit.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
