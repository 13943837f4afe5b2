"""Measures qkit beside other runtimes. Each suite has its own --help."""

import argparse
import importlib
import sys

import qkit
from bench import data

# A suite is a module with a docstring, add_options(parser) and run(options). Only the chosen one
# is imported, so that it needs no peers but its own.
SUITES = {
    "speed": "latency of networks, beside ONNX Runtime, OpenVINO, LiteRT and IREE",
    "layers": "latency of single layers of every kind, beside the fastest peer",
    "accuracy": "accuracy of quantized networks, beside other quantizers",
    "quality": "what the default quantizer promises, beside what unseen inputs get, and its time",
    "foreign": "latency of a network that ONNX Runtime quantized, beside its exact mode",
    "wild": "accuracy and latency of detectors and other deployed networks, beside ONNX Runtime",
    "transformers": "accuracy and latency of encoders, beside ONNX Runtime and OpenVINO",
    "decoder": "a language model in int8 and 4 bits, beside llama.cpp and ONNX Runtime",
    "large": "memory and time for a random language model of 1.3 billion weights",
    "speech": "the words and the time of Whisper-tiny in int8, beside float",
    "lengths": "what a free batch and length cost: in first runs, in memory and in speed",
    "streaming": "time and accuracy of a frame of audio, beside ONNX Runtime and LiteRT",
    "export": "accuracy of exported networks in ONNX Runtime and OpenVINO, and their kernels",
    "embedding": "lookups and packing of tables, beside FBGEMM",
    "binary": "binary layers and binarization, beside int8, fp32 and eager PyTorch",
    "gpu": "speed on a GPU, beside cuDNN, cuBLASLt and PyTorch",
    "gpu-counts": "the instructions, sectors and blocks of GPU kernels, counted in the emulator",
    "tiles": "single layers on a GPU, under many schedules and beside their floor",
    "deploy": "size, start and speed of a C program with a compiled network, beside the JIT",
    "growth": "time and memory at ten times the job, and in a process that lives long",
}
DEFAULT_SUITE = "speed"


def parse(arguments: list[str]) -> argparse.Namespace:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = [DEFAULT_SUITE, *arguments]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    subparsers = parser.add_subparsers(metavar="SUITE", help=f"default: {DEFAULT_SUITE}")
    for name, summary in SUITES.items():
        suite_parser = subparsers.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name == arguments[0]:
            suite = importlib.import_module(f"bench.suites.{name.replace('-', '_')}")
            suite_parser.description = suite.__doc__
            suite_parser.set_defaults(run=suite.run)
            suite.add_options(suite_parser)
    return parser.parse_args(arguments)


def main() -> None:
    options = parse(sys.argv[1:])
    try:
        options.run(options)
    except (data.UnavailableError, qkit.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
