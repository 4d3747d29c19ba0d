"""Asking the processor for memory before it is needed. A hint reads nothing, so it needs no bounds check."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, table: Any, index: Any, lines: Any) -> Any:
    """The first `lines` cache lines at `table[index]`."""
    if not isinstance(lines, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [byte, word, word, word]), "llvm.prefetch.p0"
        )
        start = builder.bitcast(builder.gep(context.make_array(table)(context, builder, args[0]).data, [args[1]]), byte)
        for line in range(lines.literal_value):
            builder.call(hint, [builder.gep(start, [word(line * CACHE_LINE)]), word(0), word(3), word(1)])

    return types.none(table, types.int64, lines), generate
