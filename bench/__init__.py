"""Benchmarks of qkit beside other runtimes. Run `python -m bench --help`."""
