"""The headers that a source sees: stand-ins for the host's, which NVRTC lacks, and the user's own."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

DESCRIBE = "workbench/describe.h"
IMPLICIT = "cuda_runtime.h"  # nvcc includes it in every .cu file

_INTEGERS = '#include "workbench/host_integers.h"\n'
_MATH = '#include "workbench/host_math.h"\n'
_TENSOR_MAP = (
    "#pragma once\ntypedef struct alignas(128) CUtensorMap_st { long long opaque[16]; } CUtensorMap;\n"
)
_STAND_INS = {
    "stdint.h cstdint inttypes.h cinttypes limits.h climits stddef.h cstddef sys/types.h": _INTEGERS,
    "math.h cmath float.h cfloat": _MATH,
    "cuda_runtime.h cuda_runtime_api.h stdlib.h cstdlib": _INTEGERS + _MATH,
    "algorithm utility": '#include "workbench/host_algorithm.h"\n',
    "cuda.h": _TENSOR_MAP,
    "stdio.h cstdio": "namespace std { using ::printf; }\n",
    "string.h cstring": "namespace std { using ::memcpy, ::memset; }\n",
    "limits": "#include <cuda/std/limits>\nnamespace std { using cuda::std::numeric_limits; }\n",
    "array": "#include <cuda/std/array>\nnamespace std { using cuda::std::array; }\n",
    "type_traits": "#include <cuda/std/type_traits>\nnamespace std { using namespace cuda::std; }\n",
    # Either NVRTC has these built in, or they serve only host code, which is left out.
    "assert.h cassert stdbool.h device_launch_parameters.h device_functions.h cuda_profiler_api.h "
    "iostream iomanip fstream sstream string vector map set unordered_map memory numeric functional random "
    "chrono thread stdexcept time.h ctime sys/time.h unistd.h errno.h stdarg.h "
    "cublas_v2.h cublasLt.h cudaTypedefs.h torch/extension.h torch/types.h ATen/cuda/CUDAContext.h "
    "c10/cuda/CUDAException.h": "namespace std {}\n",
}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|(\w+))', re.MULTILINE)


@functools.cache
def supplied_headers() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("include").glob("*.h"))
    return {
        **{f"workbench/{path.name}": path.read_text(encoding="utf-8") for path in files},
        **{name: text for names, text in _STAND_INS.items() for name in names.split()},
    }


def own_headers(text: str, options: Sequence[str]) -> dict[str, str] | None:
    """Path -> text of every file outside the toolkit that `text` may include, directly or not.

    None if a macro names one of them, so that the list cannot be known.
    """
    flags = "\n".join(options)
    directories = [Path.cwd(), *map(Path, re.findall(r"^(?:-I|--?include-path)[= \n]?(.+)", flags, re.M))]
    for name in re.findall(r"^(?:--pre-include|-include)[= \n](.+)", flags, re.M):
        text += f'\n#include "{name}"'
    found: dict[str, str] = {}
    pending = [(text, Path.cwd())]
    while pending:
        text, beside = pending.pop()
        for name, macro in _INCLUDE.findall(text):
            if macro:
                return None
            for directory in (beside, *directories):
                path = directory / name
                if path.is_file() and (key := str(path.resolve())) not in found:
                    found[key] = path.read_text(encoding="utf-8", errors="replace")
                    pending.append((found[key], path.parent))
    return found
