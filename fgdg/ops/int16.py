"""A linear layer in 16-bit integers, for processors with AVX2, which multiply twice as many of those as of floats.

Each token and each row of the weights is scaled to the length 32,000 and rounded. By Cauchy and Schwarz no sum of
products can then leave 32 bits, and the result is about as exact as half precision. Integer sums do not depend on their
order, so an image's result is the same in any batch and on any number of threads.

No library of ours offers this product. LLVM compiles it in a fraction of the time that importing numba would take.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from torch import Tensor, nn

from fgdg.ops.scan.threads import run_tasks

_LENGTH = 32_000
_LANES = 8
_ROWS = 6
_COLUMNS = 2 * _LANES
"""A tile of 6 tokens and 16 outputs has its sums in 12 of the 16 registers."""
_TILES_AT_ONCE = 4
"""Their tokens stay in the cache while the weights pass by."""

_SIZE = ir.IntType(64)
_FLOAT = ir.FloatType()
_PAIR = ir.IntType(32)
"""Two 16-bit integers side by side."""
_FLOATS = ir.VectorType(_FLOAT, _LANES)
_SUMS = ir.VectorType(ir.IntType(32), _LANES)
_PAIRS = ir.VectorType(ir.IntType(16), 2 * _LANES)


class Int16Linear:
    """Stands in for the `forward` of a layer that it `fits`, on the CPU and without gradients."""

    def __init__(self, layer: nn.Linear) -> None:
        self.inputs = layer.in_features
        self.outputs = layer.out_features
        self.engine = _compiled(self.inputs)
        self.addresses = {name: self.engine.get_function_address(name) for name in ("round", "multiply")}
        self.bias = torch.zeros(self.outputs) if layer.bias is None else layer.bias.detach().float().contiguous()
        weight = layer.weight.detach().float().contiguous()
        pairs = torch.empty(self.outputs, self.inputs // 2, dtype=torch.int32)
        self.steps = torch.empty(self.outputs)
        self._call("round", weight, pairs, self.steps, self.outputs)
        self.panels = pairs.unflatten(0, (-1, _COLUMNS)).mT.contiguous()
        """(outputs / 16, inputs / 2, 16), in the order in which a tile reads them."""

    @staticmethod
    def fits(layer: nn.Linear) -> bool:
        """Whether the layer's sizes fill whole registers."""
        return layer.in_features % _LANES == 0 and layer.out_features % _COLUMNS == 0

    def __call__(self, inputs: Tensor) -> Tensor:
        """(..., inputs) → (..., outputs)."""
        if inputs.shape[-1] != self.inputs:
            raise ValueError(f"a layer with {self.inputs} inputs was given the shape {tuple(inputs.shape)}")
        tokens = inputs.reshape(-1, self.inputs).to("cpu", torch.float32).contiguous()
        tiles = -(-len(tokens) // _ROWS)
        pairs = torch.empty(tiles * _ROWS, self.inputs // 2, dtype=torch.int32)
        steps = torch.zeros(tiles * _ROWS)
        product = torch.empty(tiles * _ROWS, self.outputs)

        def work(share: np.ndarray) -> None:
            rows = slice(share[0] * _ROWS, (share[-1] + 1) * _ROWS)
            self._call("round", tokens[rows], pairs[rows], steps[rows], len(tokens[rows]))
            arrays = pairs[rows], steps[rows], self.panels, self.steps, self.bias, product[rows]
            self._call("multiply", *arrays, len(share), self.outputs)

        if tiles:
            run_tasks(work, np.arange(tiles))
        return product[: len(tokens)].view(*inputs.shape[:-1], self.outputs)

    def _call(self, name: str, *arguments: Tensor | int) -> None:
        values = [value.data_ptr() if isinstance(value, Tensor) else value for value in arguments]
        ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * len(values))(self.addresses[name])(*values)


class _Code(ir.IRBuilder):
    """The body of a function of some arrays, and then some sizes."""

    def __init__(self, module: ir.Module, name: str, arrays: Sequence[ir.Type], sizes: int) -> None:
        kinds = [*(kind.as_pointer() for kind in arrays), *[_SIZE] * sizes]
        super().__init__(ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name).append_basic_block())

    def repeat(self, start: Any, stop: Any, step: int, body: Callable[..., Any], carried: Sequence[Any] = ()) -> Any:
        """`for place in range(start, stop, step): carried = body(place, *carried)`, which must run at least once."""
        before = self.block
        first = self.append_basic_block()
        self.branch(first)
        self.position_at_end(first)
        initial = [_SIZE(start) if isinstance(start, int) else start, *carried]
        variables = [self.phi(value.type) for value in initial]
        results = body(*variables) or []
        place = self.add(variables[0], _SIZE(step))
        for variable, old, new in zip(variables, initial, [place, *results], strict=True):
            variable.add_incoming(old, before)
            variable.add_incoming(new, self.block)
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", place, stop), first, after)
        self.position_at_end(after)
        return results

    def at(self, array: Any, place: Any, times: Any = 1) -> Any:
        """The part of an array from `place · times` on."""
        place, times = (_SIZE(value) if isinstance(value, int) else value for value in (place, times))
        return self.gep(array, [self.mul(place, times)])

    def read(self, array: Any, kind: ir.Type) -> Any:
        """The vector at the start of an array."""
        return self.load(self.bitcast(array, kind.as_pointer()), align=4)

    def write(self, array: Any, vector: Any) -> None:
        """Put a vector there."""
        self.store(vector, self.bitcast(array, vector.type.as_pointer()), align=4)

    def spread(self, value: Any) -> Any:
        """A vector with that value in every lane."""
        first = self.insert_element(ir.VectorType(value.type, _LANES)(None), value, _PAIR(0))
        return self.shuffle_vector(first, first, _SUMS(None))

    def intrinsic(self, name: str, kind: ir.Type, *values: Any) -> Any:
        """Call one of LLVM's own functions."""
        signature = ir.FunctionType(kind, [value.type for value in values])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), values)


def _write_round(module: ir.Module, width: ir.Constant) -> None:
    """Rows (count, width) as whole numbers of each row's step."""
    code = _Code(module, "round", [_FLOAT, ir.IntType(16), _FLOAT], 1)
    rows, whole, steps, count = code.function.args

    def round_row(row: Any) -> None:
        source = code.at(rows, row, width)
        target = code.at(whole, row, width)

        def add_squares(place: Any, squares: Any) -> list[Any]:
            values = code.read(code.at(source, place), _FLOATS)
            return [code.fadd(squares, code.fmul(values, values))]

        (squares,) = code.repeat(0, width, _LANES, add_squares, [_FLOATS(None)])
        total = code.intrinsic("llvm.vector.reduce.fadd.v8f32", _FLOAT, _FLOAT(1e-30), squares)
        step = code.fdiv(code.intrinsic("llvm.sqrt.f32", _FLOAT, total), _FLOAT(_LENGTH))
        code.store(step, code.at(steps, row))
        scale = code.spread(code.fdiv(_FLOAT(1), step))

        def round_values(place: Any) -> None:
            scaled = code.fmul(code.read(code.at(source, place), _FLOATS), scale)
            nearest = code.intrinsic("llvm.x86.avx.cvt.ps2dq.256", _SUMS, scaled)
            code.write(code.at(target, place), code.trunc(nearest, ir.VectorType(ir.IntType(16), _LANES)))

        code.repeat(0, width, _LANES, round_values)

    code.repeat(0, count, 1, round_row)
    code.ret_void()


def _write_multiply(module: ir.Module, depth: ir.Constant) -> None:
    """product = (tokens · token_steps) (weights · weight_steps)ᵀ + bias, for tokens (6 tiles, depth) of pairs."""
    code = _Code(module, "multiply", [_PAIR, _FLOAT, _PAIR, _FLOAT, _FLOAT, _FLOAT], 2)
    tokens, token_steps, panels, weight_steps, bias, product, tiles, outputs = code.function.args
    cells = [(row, column) for row in range(_ROWS) for column in range(0, _COLUMNS, _LANES)]

    def multiply_tile(tile: Any, output: Any) -> None:
        rows = [code.add(code.mul(tile, _SIZE(_ROWS)), _SIZE(row)) for row in range(_ROWS)]
        first = code.at(tokens, rows[0], depth)
        panel = code.at(panels, output, depth)

        def add_products(place: Any, *sums: Any) -> list[Any]:
            added = []
            for (row, column), old in zip(cells, sums, strict=True):
                pair = code.load(code.at(code.at(first, place), row, depth))
                weights = code.read(code.at(code.at(panel, place, _COLUMNS), column), _PAIRS)
                factors = code.bitcast(code.spread(pair), _PAIRS), weights
                added.append(code.add(old, code.intrinsic("llvm.x86.avx2.pmadd.wd", _SUMS, *factors)))
            return added

        sums = code.repeat(0, depth, 1, add_products, [_SUMS(None)] * len(cells))
        for (row, column), total in zip(cells, sums, strict=True):
            place = code.add(output, _SIZE(column))
            values = code.fmul(code.sitofp(total, _FLOATS), code.read(code.at(weight_steps, place), _FLOATS))
            values = code.fmul(values, code.spread(code.load(code.at(token_steps, rows[row]))))
            values = code.fadd(values, code.read(code.at(bias, place), _FLOATS))
            code.write(code.at(code.at(product, rows[row], outputs), place), values)

    def multiply_block(first: Any) -> None:
        end = code.intrinsic("llvm.smin.i64", _SIZE, code.add(first, _SIZE(_TILES_AT_ONCE)), tiles)

        def multiply_panel(output: Any) -> None:
            code.repeat(first, end, 1, lambda tile: multiply_tile(tile, output))

        code.repeat(0, outputs, _COLUMNS, multiply_panel)

    code.repeat(0, tiles, _TILES_AT_ONCE, multiply_block)
    code.ret_void()


@cache
def _compiled(inputs: int) -> binding.ExecutionEngine:
    """With the width known, a tile's six tokens lie at fixed distances, which spares the inner loop their addresses."""
    module = ir.Module()
    _write_round(module, _SIZE(inputs))
    _write_multiply(module, _SIZE(inputs // 2))
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(cpu="haswell", opt=3, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine
