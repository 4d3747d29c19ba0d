"""A fast keyed hash, so that traffic cannot be crafted to collide in our tables."""

import secrets
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from epitope.kernels.jit import Bytes, kernel
from epitope.kernels.octets import u8

GOLDEN = 0x1E3779B97F4A7C15


def new_key() -> int:
    return secrets.randbits(63)


@intrinsic  # type: ignore[untyped-decorator]
def _folded_product(context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.xor(builder.trunc(product, word), builder.trunc(builder.lshr(product, wide(64)), word))

    return types.int64(types.int64, types.int64), generate


@kernel
def mix(key: int, first: int, second: int) -> int:
    return _folded_product(first ^ key, second ^ key * GOLDEN)


@kernel
def hash_bytes(key: int, seed: int, data: Bytes) -> int:
    for at in range(len(data)):
        seed = mix(key, seed, u8(data, at))
    return seed
