"""CUDA's math library is plain PTX that leans on exact fma and directed rounding, so it tests them too."""

import numpy as np
import pytest
from scipy import special

import workbench as wb

# expression: (reference, how far x reaches)
FUNCTIONS = {
    "exp(x)": (np.exp, 80),
    "expm1(x)": (np.expm1, 2),
    "log(fabs(x))": (lambda x: np.log(np.abs(x)), 1e30),
    "log1p(fabs(x))": (lambda x: np.log1p(np.abs(x)), 10),
    "sin(x)": (np.sin, 1e12),
    "tan(x)": (np.tan, 100),
    "atan(x)": (np.arctan, 10),
    "tanh(x)": (np.tanh, 5),
    "erf(x)": (special.erf, 4),
    "cbrt(x)": (np.cbrt, 1e20),
    "pow(fabs(x), x)": (lambda x: np.abs(x) ** x, 20),
    "fmod(x, T(3))": (lambda x: np.fmod(x, 3), 1e9),
    "round(x)": (np.round, 1000),
}


@pytest.mark.parametrize(("ctype", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_library_functions_are_within_four_ulps(ctype, dtype, arch):
    rows = "".join(f"x = *row; *row = {expression}; row += blockDim.x;" for expression in FUNCTIONS)
    source = f"using T = {ctype}; __global__ void apply(T* row) {{ T x; row += threadIdx.x; {rows} }}"
    rng = np.random.default_rng(0)
    inputs = np.array([rng.uniform(-reach, reach, 200) for _, reach in FUNCTIONS.values()], dtype)
    outputs = inputs.copy()
    wb.Kernel(source, "apply", arch=arch)(1, 200, (outputs,), device="emulator")
    for (expression, (reference, _)), x, got in zip(FUNCTIONS.items(), inputs, outputs, strict=True):
        want = reference(x.astype(np.float64))
        assert (np.abs(got - want) <= 4 * np.spacing(np.abs(want).astype(dtype))).all(), expression
