"""The Python text that compiles an exported file and makes a recipe's launches with CuPy."""

import keyword
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.emulator.arguments import Argument, Buffer, Struct, TiledMap
from workbench.ops.plan import Step, resolve, scratch_in
from workbench.runtime.arrays import HostArray
from workbench.runtime.binder import Binder
from workbench.runtime.ctype import CType
from workbench.runtime.gpu import tensor_map_type
from workbench.runtime.staging import address
from workbench.tuning.subject import Subject, outline
from workbench.tuning.workloads import Recipe

_TAKEN = ("cp", "np", "load", "launch", "struct", "tensor_map")
_LOAD = """
def load(name, options):  # CuPy adds -ftz=true, so subnormal floats become zero
    module = cp.RawModule(code=open({file!r}).read(), options=options, name_expressions=[name])
    return module.get_function(name)
"""
_LOAD_SPECIFIC = """
def load(name, options):  # CuPy itself does not compile for {arch}
    from cuda import pathfinder
    from cuda.bindings import nvrtc
    folders = ["-I" + pathfinder.find_nvidia_header_directory(part) for part in ("cudart", "cccl")]
    flags = [flag.encode() for flag in (*options, *folders, "-arch={arch}")]
    _, program = nvrtc.nvrtcCreateProgram(open({file!r}, "rb").read(), b"kernel.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, name.encode())
    assert nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0] == nvrtc.nvrtcResult.NVRTC_SUCCESS
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    with open(path := f"{{hashlib.sha256(cubin).hexdigest()[:16]}}.cubin", "wb") as file:
        file.write(cubin)
    symbol = nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
    return cp.RawModule(path=path).get_function(symbol)
"""
_HELPERS = {
    "struct": """
def struct(data, pointers):
    data = bytearray.fromhex(data)
    for offset, array in pointers.items():
        data[offset : offset + 8] = array.data.ptr.to_bytes(8, "little")
    return np.frombuffer(data, f"V{len(data)}")
""",
    "tensor_map": """
def tensor_map(array, element, extents, strides, box, swizzle):  # innermost axis first
    from cuda.bindings import driver as d
    cp.cuda.runtime.setDevice(array.device.id)  # the driver needs a current context
    status, encoded = d.cuTensorMapEncodeTiled(
        getattr(d.CUtensorMapDataType, "CU_TENSOR_MAP_DATA_TYPE_" + element), len(box), array.data.ptr,
        [d.cuuint64_t(n) for n in extents], [d.cuuint64_t(n) for n in strides],
        [d.cuuint32_t(n) for n in box], [d.cuuint32_t(1)] * len(box), d.CUtensorMapInterleave(0),
        getattr(d.CUtensorMapSwizzle, "CU_TENSOR_MAP_SWIZZLE_" + swizzle), d.CUtensorMapL2promotion(2),
        d.CUtensorMapFloatOOBfill(0))
    assert status == d.CUresult.CUDA_SUCCESS
    return np.frombuffer(ctypes.string_at(encoded.getPtr(), 128), "V128")
""",
}


def launcher(subject: Subject, recipe: Recipe, options: Sequence[tuple[str, ...]], file: str) -> str:
    """`options` are the compiler's, for each launch."""
    given = {_variable(name): _stand_in(like) for name, like in subject.operands().items()}
    arrays = dict(zip(subject.operands(), given.values(), strict=True))
    names = {address(array): name for name, array in given.items()}
    setup: list[str] = []
    body = [f"# {name}: {outline(array)}, dense" for name, array in given.items()]
    for scratch in scratch_in([step.launch.arguments for step in recipe.steps]):
        if scratch.name not in arrays:
            array = arrays[scratch.name] = _stand_in(scratch)
            names[address(array)] = _variable(scratch.name)
            body.append(f"{_variable(scratch.name)} = cp.empty({array.nbytes}, np.uint8)")

    def pointer(buffer: Buffer) -> str:
        if address(buffer.array) not in names:
            name, array = f"table_{len(setup)}", np.ascontiguousarray(buffer.array)
            data = array.tobytes()
            blank = f"cp.asarray(np.zeros({len(data)}, np.uint8))"
            filled = f"cp.asarray(np.frombuffer(bytes.fromhex({data.hex()!r}), np.uint8))"
            setup.append(f"{name} = {filled if array.any() else blank}  # {outline(array)}")
            return name
        return names[address(buffer.array)]

    def spelt(argument: Argument, ctype: CType) -> str:
        if isinstance(argument, Buffer):
            return pointer(argument)
        if isinstance(argument, TiledMap):
            return f"tensor_map({pointer(argument.buffer)}, {', '.join(map(repr, _map_fields(argument)))})"
        if isinstance(argument, Struct):
            pointers = ", ".join(f"{offset}: {pointer(buffer)}" for offset, buffer in argument.pointers)
            return f"struct({argument.data.hex()!r}, {{{pointers}}})"
        return _scalar(argument, ctype)

    def launch(step: Step, number: int) -> Iterator[str]:
        compiled, kernel = recipe.compiled(step, cubin=True), f"kernel_{number}"
        binder = Binder(step.launch.kernel, compiled.names, compiled.types, raw_bits=True)
        bound = binder.bind(resolve(step.launch.arguments, arrays), lambda array: array)
        setup.append(f"{kernel} = load({step.launch.kernel!r}, {options[number]!r})")
        if step.shared_bytes:
            setup.append(f"{kernel}.max_dynamic_shared_size_bytes = {step.shared_bytes}")
        arguments = ", ".join(map(spelt, bound, compiled.types)) + "," * (len(bound) == 1)
        yield f"{kernel}({step.grid}, {step.block}, ({arguments}), shared_mem={step.shared_bytes})"

    for step in recipe.steps:
        body += [f"{n}.data.memset_async(0, {n}.nbytes)" for n in map(_variable, step.launch.zeroed)]
        body += launch(step, recipe.launched.index(step)) if step.source else []
    calls = "\n    ".join([f"def launch({', '.join(given)}):", *body])
    ptx = "".join(recipe.compiled(step, cubin=True).ptx for step in recipe.launched)
    load = _LOAD_SPECIFIC if re.search(r"\b(wgmma|setmaxnreg|tcgen05)\.", ptx) else _LOAD
    helpers = load.format(file=file, arch=recipe.arch)
    helpers += "".join(text for name, text in _HELPERS.items() if f"{name}(" in calls)
    modules = [name for name in ("ctypes", "hashlib") if f"{name}." in helpers]
    imports = f"import {', '.join([*modules, 'cupy as cp', 'numpy as np'])}"
    return "\n".join([imports, helpers, *setup, "", calls])


def _variable(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name in _TAKEN else name


def _stand_in(like: Any) -> HostArray:
    """An array's shape and dtype, with one element by whose address it is known."""
    return np.broadcast_to(np.empty(1, np.dtype(like.dtype).newbyteorder("="))[0, ...], like.shape)


def _scalar(data: bytes, ctype: CType) -> str:
    dtype = ctype.dtype
    if dtype is not None and dtype.kind in "biuf" and dtype.type.__module__ == "numpy":
        value = np.frombuffer(data, dtype)[0]
        return f"np.{dtype.name}({value!s})" if np.isfinite(value) else f"np.{dtype.name}('{value}')"
    return "np.uint64(0)" if ctype.kind == "pointer" else f"struct({data.hex()!r}, {{}})"


def _map_fields(tiled: TiledMap) -> tuple[object, ...]:
    shape, dtype = tiled.buffer.array.shape, tiled.buffer.array.dtype
    element = tensor_map_type(dtype)
    strides = (np.cumprod(shape[:0:-1], dtype=np.int64) * dtype.itemsize).tolist() or [0]
    return element, shape[::-1], strides, tiled.box[::-1], f"{tiled.swizzle}B" if tiled.swizzle else "NONE"
