"""Vector instructions for compiled code, behind named operations. LLVM does not vectorise a warp itself.

A function decorated with `@vectorised` runs once, at compile time. Its arguments are `Lanes`, and each
operation on them emits an instruction. All arithmetic is on integers, so every processor gives the same bytes.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
# LLVM's names by width of register. Other processors get the same results from general operations.
_X86 = {
    "multiply and add": {256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    "multiply and round": {256: "avx2.pmul.hr.sw", 512: "avx512.pmul.hr.sw.512"},
    "pack": {256: "avx2.packuswb"},
}


class Lanes:
    """A vector of integers. An operand with one lane is repeated across the other's lanes."""

    def __init__(self, builder: Any, register_bits: int, value: Any) -> None:
        self._builder, self._register_bits, self._value = builder, register_bits, value
        self.count, self.bits = value.type.count, value.type.element.width

    def __add__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.add, other)

    def __sub__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.sub, other)

    def __mul__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.mul, other)

    def __and__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.and_, other)

    def __lshift__(self, other: int) -> "Lanes":
        return self._binary(self._builder.shl, other)

    def __rshift__(self, other: int) -> "Lanes":
        return self._binary(self._builder.lshr, other)

    def pick(self, lanes: Iterable[int]) -> "Lanes":
        """These lanes, in this order."""
        return self._shuffle(self, list(lanes))

    def viewed_as(self, bits: int) -> "Lanes":
        """The same bytes as lanes of another width."""
        kind = ir.VectorType(ir.IntType(bits), self.count * self.bits // bits)
        return self._new(self._builder.bitcast(self._value, kind))

    def resized(self, bits: int, signed: bool = False) -> "Lanes":
        widen = self._builder.sext if signed else self._builder.zext
        convert = widen if bits > self.bits else self._builder.trunc
        return self._new(convert(self._value, ir.VectorType(ir.IntType(bits), self.count)))

    def sum_pair_products(self, signed: "Lanes") -> "Lanes":
        """Multiply unsigned bytes by signed ones, and add neighbours into 16-bit lanes. Sums must fit."""
        if self._register_bits:
            return self._x86("multiply and add", signed)
        products = self.resized(16) * signed.resized(16, signed=True)
        return products.pick(range(0, self.count, 2)) + products.pick(range(1, self.count, 2))

    def scaled(self, factor: "Lanes | int") -> "Lanes":
        """Signed 16-bit lanes times `factor / 32768`, rounded."""
        factor = self._like(factor)
        if self._register_bits:
            return self._x86("multiply and round", factor)
        product = self.resized(32, signed=True) * factor.resized(32, signed=True)
        return ((product + (1 << 14)) >> 15).resized(16)

    def to_bytes(self, lanes: Iterable[int]) -> "Lanes":
        """These of 64 16-bit lanes, which are all below 256, as bytes."""
        if not self._register_bits:
            return self.pick(lanes).resized(8)
        if self._register_bits == 512:
            return self.viewed_as(8).pick(2 * lane for lane in lanes)
        # Its instruction takes eight lanes from each of two registers in turn.
        first, second = [*range(16), *range(32, 48)], [*range(16, 32), *range(48, 64)]
        packed = [lane for start in range(0, 32, 8) for part in (first, second) for lane in part[start : start + 8]]
        return self.pick(first)._x86("pack", self.pick(second), bits=8).pick(map(packed.index, lanes))

    def load(self, count: int, bits: int) -> "Lanes":
        """Read from this address."""
        return self._new(self._builder.load(self._pointer(ir.VectorType(ir.IntType(bits), count)), align=1))

    def load_each(self, offsets: list["Lanes"]) -> "Lanes":
        """Eight bytes from this address plus each offset. A hardware gather is slower on many processors."""
        builder, eight_bytes = self._builder, ir.DoubleType()  # as a double, a load merges into its register
        loaded = ir.Constant(ir.VectorType(eight_bytes, len(offsets)), None)
        for lane, offset in enumerate(offsets):
            address = builder.bitcast(builder.gep(self._pointer(_I8), [offset._scalar()]), eight_bytes.as_pointer())
            loaded = builder.insert_element(loaded, builder.load(address, align=1), _I32(lane))
        return self._new(builder.bitcast(loaded, ir.VectorType(_I8, 8 * len(offsets))))

    def copy_from(self, source: "Lanes", count: "Lanes") -> None:
        """Write `count` bytes at this address."""
        cgutils.raw_memcpy(self._builder, self._pointer(_I8), source._pointer(_I8), count._scalar(), 1)

    def store(self, values: "Lanes") -> None:
        """Write at this address."""
        self._builder.store(values._value, self._pointer(values._value.type), align=1)

    def prefetch(self) -> None:
        """Start bringing this address into the cache. Any address is harmless."""
        read, keep, data = _I32(0), _I32(3), _I32(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), self._pointer(_I8), read, keep, data)

    def _new(self, value: Any) -> "Lanes":
        return Lanes(self._builder, self._register_bits, value)

    def _like(self, other: "Lanes | int") -> "Lanes":
        if isinstance(other, int):
            return self._new(ir.Constant(self._value.type, [other] * self.count))
        return other if other.count == self.count else other.pick([0] * self.count)

    def _binary(self, operation: Callable[[Any, Any], Any], other: "Lanes | int") -> "Lanes":
        wider = other if isinstance(other, Lanes) and other.count > self.count else self
        return self._new(operation(wider._like(self)._value, wider._like(other)._value))

    def _shuffle(self, other: "Lanes", lanes: list[int]) -> "Lanes":
        order = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
        return self._new(self._builder.shuffle_vector(self._value, other._value, order))

    def _pointer(self, kind: Any) -> Any:
        return self._builder.inttoptr(self._scalar(), kind.as_pointer())

    def _scalar(self) -> Any:
        return self._builder.extract_element(self._value, _I32(0))

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, signature, name), arguments)

    def _x86(self, name: str, other: "Lanes", bits: int = 16) -> "Lanes":
        """An instruction on a register at a time, whose results have lanes of `bits`."""
        if self.count * self.bits == self._register_bits:
            result = ir.VectorType(ir.IntType(bits), self._register_bits // bits)
            instruction = f"llvm.x86.{_X86[name][self._register_bits]}"
            return self._new(self._call(instruction, result, self._value, other._value))
        halves = range(self.count // 2), range(self.count // 2, self.count)
        low, high = (self.pick(half)._x86(name, other.pick(half), bits) for half in halves)
        return low._shuffle(high, list(range(2 * low.count)))


def vectorised(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function of one-lane, 64-bit `Lanes` callable from compiled code, with integers."""
    count = len(inspect.signature(function).parameters)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        # Early AVX-512, without VBMI, cannot move bytes across a register.
        register_bits = 512 if "+avx512vbmi" in features else 256 if "+avx2" in features else 0
        integers = cgutils.unpack_tuple(builder, arguments[0])
        function(*(Lanes(builder, register_bits, builder.bitcast(n, ir.VectorType(_I64, 1))) for n in integers))
        return context.get_dummy_value()

    def typed(context: Any, *integers: Any) -> Any:
        return types.void(types.StarArgUniTuple(types.int64, count)), emit

    return intrinsic(typed)
