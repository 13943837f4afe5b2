"""Element types, by NumPy's names.

The graph computes in few types. A tensor of another is held in one of those, and states its own:

    float16, bfloat16, the smaller floats   float32, rounded only by a Cast and at an output
    float64                                 float32, but an input stays as it is
    integers of 2 and 4 bits                int32
    integers of 8 and 16 bits               codes, whose scale and zero point mean nothing
    uint32, uint64                          int64, the latter modulo 2^64
"""

CODE_TYPES = ("int8", "uint8", "int16", "uint16", "int32")
INDEX_TYPES = ("int32", "int64")
FLOAT_TYPES = ("float32", "float16", "bfloat16")  # Those that arithmetic takes.
SMALL_FLOAT_TYPES = (
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    "float4_e2m1fn",
)
TINY_INTEGER_TYPES = ("int2", "uint2", "int4", "uint4")
NARROW_CODE_TYPES = ("int8", "uint8", "int16", "uint16")
HELD_TYPES = {
    **dict.fromkeys((*FLOAT_TYPES, *SMALL_FLOAT_TYPES, "float64"), "float32"),
    **dict.fromkeys((*TINY_INTEGER_TYPES, "int32"), "int32"),
    **{dtype: dtype for dtype in (*NARROW_CODE_TYPES, "bool")},
    **dict.fromkeys(("uint32", "int64", "uint64"), "int64"),
}


def is_integer(dtype: str) -> bool:
    return HELD_TYPES.get(dtype, "float32") not in ("float32", "bool")
