"""The per-packet half of the rule engine, in kernels.

Packets become views: a packet, or a chunk of a reassembled stream. HTTP's chunks become messages. A sieve then
pairs each view and message with the few rules that might match it. Only those, HTTP's bodies, and the chunks of other
protocols that have buffers reach Python.
"""
