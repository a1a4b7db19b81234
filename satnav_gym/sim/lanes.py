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


class Lanes:
    """A vector of integers. An operand with one lane is repeated across the other's lanes."""

    def __init__(self, builder: Any, has_avx2: bool, value: Any) -> None:
        self._builder, self._has_avx2, self._value = builder, has_avx2, value
        self.count, self.bits = value.type.count, value.type.element.width

    def __add__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.add, other)

    def __sub__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.sub, other)

    def __mul__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.mul, other)

    def __and__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.and_, other)

    def __xor__(self, other: "Lanes | int") -> "Lanes":
        return self._binary(self._builder.xor, other)

    def __lshift__(self, other: int) -> "Lanes":
        return self._binary(self._builder.shl, other)

    def __rshift__(self, other: int) -> "Lanes":
        return self._binary(self._builder.lshr, other)

    def indices(self, count: int) -> "Lanes":
        """0, 1, 2 and so on in `count` lanes, but none above this one-lane value."""
        ramp = self._new(ir.Constant(ir.VectorType(ir.IntType(self.bits), count), list(range(count))))
        limit = self.pick([0] * count)._value
        return self._new(
            self._builder.select(self._builder.icmp_signed("<", ramp._value, limit), ramp._value, limit)
        )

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
        if self._has_avx2:
            return self._avx2("pmadd.ub.sw", signed)
        products = self.resized(16) * signed.resized(16, signed=True)
        return products.pick(range(0, self.count, 2)) + products.pick(range(1, self.count, 2))

    def scaled(self, factor: "Lanes | int") -> "Lanes":
        """Signed 16-bit lanes times `factor / 32768`, rounded."""
        factor = self._like(factor)
        if self._has_avx2:
            return self._avx2("pmul.hr.sw", factor)
        product = self.resized(32, signed=True) * factor.resized(32, signed=True)
        return ((product + (1 << 14)) >> 15).resized(16)

    def load_each(self, offsets: "Lanes") -> "Lanes":
        """Eight bytes from this address plus each offset."""
        builder = self._builder
        # Going through memory is faster than extracting lanes, which `volatile` stops LLVM from doing.
        spilled = cgutils.alloca_once(builder, offsets._value.type)
        builder.store(offsets._value, spilled)
        loaded = ir.Constant(ir.VectorType(ir.DoubleType(), offsets.count), None)
        for lane in range(offsets.count):
            offset = builder.load(builder.gep(builder.bitcast(spilled, _I32.as_pointer()), [_I32(lane)]))
            address = builder.gep(self._pointer(_I8), [builder.zext(offset, _I64)])
            element = builder.load(builder.bitcast(address, ir.DoubleType().as_pointer()), align=1)
            loaded = builder.insert_element(loaded, element, _I32(lane))
        return self._new(builder.bitcast(loaded, ir.VectorType(_I8, offsets.count * 8)))

    def store(self, values: "Lanes") -> None:
        """Write at this address."""
        self._builder.store(values._value, self._pointer(values._value.type), align=1)

    def prefetch(self) -> None:
        """Start bringing this address into the cache. Any address is harmless."""
        read, keep, data = _I32(0), _I32(3), _I32(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), self._pointer(_I8), read, keep, data)

    def _new(self, value: Any) -> "Lanes":
        return Lanes(self._builder, self._has_avx2, value)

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
        return self._builder.inttoptr(self._builder.extract_element(self._value, _I32(0)), kind.as_pointer())

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self._builder.call(
            cgutils.get_or_insert_function(self._builder.module, signature, name), arguments
        )

    def _avx2(self, name: str, other: "Lanes") -> "Lanes":
        """An instruction on 256 bits at a time, with 16-bit results."""
        if self.count * self.bits == 256:
            result = ir.VectorType(ir.IntType(16), 16)
            return self._new(self._call(f"llvm.x86.avx2.{name}", result, self._value, other._value))
        halves = range(self.count // 2), range(self.count // 2, self.count)
        low, high = (self.pick(half)._avx2(name, other.pick(half)) for half in halves)
        return low._shuffle(high, list(range(2 * low.count)))


def vectorised(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function of one-lane, 64-bit `Lanes` callable from compiled code, with integers."""
    count = len(inspect.signature(function).parameters)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        has_avx2 = "+avx2" in context.codegen().magic_tuple()[2].split(",")
        integers = cgutils.unpack_tuple(builder, arguments[0])
        function(*(Lanes(builder, has_avx2, builder.bitcast(n, ir.VectorType(_I64, 1))) for n in integers))
        return context.get_dummy_value()

    def typed(context: Any, *integers: Any) -> Any:
        return types.void(types.StarArgUniTuple(types.int64, count)), emit

    return intrinsic(typed)
