"""Attacks that need no rules and no training. Each is one file: what it counts, how it judges, and its sentence."""

from epitope.detect.behaviours import (
    arp_spoof,
    beacon,
    dns_tunnel,
    exfiltration,
    fan_out,
    flood,
    guessing,
    guessing_by_shape,
    host_sweep,
    icmp_tunnel,
    port_scan,
    slow_http,
)

BEHAVIOURS = tuple(
    module.DETECTOR
    for module in (
        port_scan,
        host_sweep,
        fan_out,
        flood,
        slow_http,
        guessing,
        guessing_by_shape,
        dns_tunnel,
        icmp_tunnel,
        beacon,
        arp_spoof,
        exfiltration,
    )
)
