"""Packets to flows. Packet batches enter; frames of slices, finished flows and messages leave, and are the caller's.

The table has a fixed number of shards, chosen by address pair, and each shard has its own caps and timers. So what
leaves, and its order, does not depend on the size of batches or the number of workers.
"""
