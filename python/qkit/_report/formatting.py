"""How a report writes its numbers."""

import math


def decibels(sqnr: float) -> str:
    return "exact" if sqnr == math.inf else f"{sqnr:.1f}"


def with_unit(sqnr: float) -> str:
    return decibels(sqnr) + ("" if sqnr == math.inf else " dB")


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}" if share else "0"


def bits(headroom: float | None) -> str:
    return "" if headroom is None else f"{headroom:.1f}"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{0 if seconds >= 1e-4 else 1}f}" if seconds else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
