"""Copies, from assembly, only the innermost loops that have a given instruction."""

import re
import sys

BLOCK_START = re.compile(r"^(?=\.LBB|(?:#|//) %bb)", re.MULTILINE)

for block in BLOCK_START.split(sys.stdin.read()):
    if "Inner Loop Header" in block and re.search(rf"\s{sys.argv[1]}\s", block):
        print(block)
