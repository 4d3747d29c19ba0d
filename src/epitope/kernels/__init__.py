"""What every compiled kernel stands on: the JIT decorators, and helpers for bytes, hashes and text.

Kernels never allocate. Their memory is NumPy records that the calling Python object owns.
"""
