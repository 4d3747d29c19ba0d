"""Bytes to packets. A pcap or pcapng stream enters; batches of decoded packets leave.

A batch lends its bytes: they belong to the reader, which reuses them a few batches later. Decoders observe and never
judge, and whatever they cannot decode is counted by reason.
"""
