"""What float weights would lose as each type that the `gguf` package can encode."""

import numpy as np
from numpy.typing import NDArray

from workbench.geometry.weights import RUN

# The gguf package has no encoder for Q8_1, the K types or the IQ types.
ENCODED = ("TQ1_0", "TQ2_0", "MXFP4", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "BF16", "F16")


def encoding_errors(values: NDArray[np.float32]) -> dict[str, tuple[float, float]]:
    """By type: bits per weight, and ‖decoded − values‖ / ‖values‖. NaN and infinity count as zeros."""
    import gguf

    weights = np.pad(np.nan_to_num(values, posinf=0, neginf=0), (0, -len(values) % RUN))
    norm = np.linalg.norm(weights.astype(np.float64)) or 1
    errors = {}
    for name in ENCODED:
        kind = gguf.GGMLQuantizationType[name]
        with np.errstate(all="ignore"):  # Weights may be too large for an f16 scale.
            encoded = gguf.quantize(weights, kind)
            error = gguf.dequantize(encoded, kind).astype(np.float64) - weights
            errors[name] = (
                8 * encoded.nbytes / weights.size,
                float(np.linalg.norm(error[: len(values)]) / norm),
            )
    return errors
