"""The per-packet half of the rule engine, in kernels.

Packets become views: a packet, or a chunk of a reassembled stream. The sieve then pairs each view with the
few rules that might match it. Only those views, and the chunks of protocols that have buffers, reach Python.
"""
