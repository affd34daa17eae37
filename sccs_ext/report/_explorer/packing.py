"""Data as compressed text, which the browser unpacks only when it needs them."""

import json
import zlib
from base64 import b64encode
from typing import Any

import numpy as np


def packed_json(value: Any) -> str:
    """Pack plain values."""
    return _packed(json.dumps(value, separators=(",", ":")).encode())


def packed_numbers(values: np.ndarray, *, width: int = 2, step: float | None = None) -> dict[str, Any]:
    """Pack numbers as whole steps above the lowest, in `width` bytes each. The largest code stands for NaN."""
    known = np.isfinite(values)
    undefined = 256**width - 1
    low, high = (values[known].min(), values[known].max()) if known.any() else (0, 0)
    step = step or (high - low) / (undefined - 1) or 1
    codes = np.where(known, np.rint((values - low) / step), undefined).astype(f"<u{width}")
    return {"low": float(low), "high": float(high), "step": float(step), "width": width, "codes": _packed(codes.data)}


def _packed(content: bytes | memoryview) -> str:
    return b64encode(zlib.compress(content, level=1)).decode()
