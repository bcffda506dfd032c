"""Types, by their names."""

FLOATS = ("float16", "bfloat16", "float32", "float64")


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def wide_type(dtype: str) -> str:
    """float32 for 16-bit floats, and any other type as it is."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype
