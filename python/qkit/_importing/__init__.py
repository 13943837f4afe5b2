"""What the importers of all formats share.

`builder` adds ops on the tensors and arrays of `operands`, whose symbolic sizes `extents` follows.
`constants` and `symbolic` compute at import, on numbers and on shapes.
`idioms` has the conversions that several formats need, `lookups` those of embedding tables, and
`refusals` gathers what is unsupported.
"""
