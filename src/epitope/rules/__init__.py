"""Suricata rules: text goes in and is compiled once; then packets go in, and alerts come out.

`syntax`, `keywords` and `parser` read a rule. `compiled` indexes a set of them. `screen` reassembles streams and picks,
in kernels, the few packets and chunks that some rule might match. `apps` cuts protocol buffers out of those, and
`inspector` gives the verdict. Only `cache` touches the disk.
"""
