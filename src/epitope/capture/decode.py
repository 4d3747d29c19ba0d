"""Frames to packets: walk each frame's layers down to its innermost transport header."""

from epitope.capture import internet, links, tunnels
from epitope.capture.clock import CLOCK, advance_clock
from epitope.capture.fragments import PATIENCE_SECONDS, REASSEMBLY, give_up, reassemble
from epitope.capture.layers import (
    ARP_FRAME,
    DONE,
    ETHERNET,
    IP_PROTOCOL,
    IPV4,
    IPV6,
    LINK_TYPE,
    MPLS,
    NSH,
    TRUNCATED,
    stop,
)
from epitope.capture.packets import ICMP, ICMPV6, PACKET, SCTP, TCP, UDP, Outcome
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, hot_kernel, kernel, record
from epitope.kernels.octets import be16, be32, u8
from epitope.kernels.prefetch import prefetch

MOST_LAYERS = 48
IPV4_IN_IP, IPV6_IN_IP, GRE, MPLS_IN_IP = 4, 41, 47, 137
AWAITING = stop(Outcome.AWAITING_FRAGMENTS)

DECODER = record(
    clock=CLOCK,
    packets="i8",
    bytes="i8",
    outcomes=("i8", len(Outcome)),
    blank=(PACKET, 1),
    outer=(PACKET, 1),  # a tunnel's own packet, which stands if what it carries cannot be decoded
    reassembly=REASSEMBLY,
)


@hot_kernel
def _transport(packet: Record, header: Bytes, proto: int) -> int:
    packet.proto, packet.src_port, packet.dest_port = proto, 0, 0
    if proto == TCP:
        return internet.tcp(packet, header)
    if proto in (UDP, SCTP):
        return internet.ports(packet, header, 8 if proto == UDP else 12)
    if proto in (ICMP, ICMPV6):
        return internet.icmp(packet, header)
    return DONE


@kernel
def _tunnelled(packet: Record, payload: Bytes) -> int:
    if packet.proto == UDP:
        return tunnels.inside_udp(packet, payload)
    if packet.proto == GRE:
        return tunnels.gre(packet, payload)
    proto = packet.proto
    return IPV4 if proto == IPV4_IN_IP else IPV6 if proto == IPV6_IN_IP else MPLS if proto == MPLS_IN_IP else DONE


@hot_kernel
def _walk(decoder: Record, data: Bytes, frame: Record, packets: Records, index: int, layer: int) -> int:
    packet, tunnelled, carrier_at = packets[index], False, 0
    for _ in range(MOST_LAYERS):
        header = data[packet.at : packet.end]
        identity, offset, more = 0, 0, False
        if layer in (IPV4, IPV6):
            frame.ip_at = packet.at - frame.at
            frame.outer_ip_at = frame.outer_ip_at if tunnelled else frame.ip_at
        if layer == ETHERNET:
            layer = links.ethernet(packet, header)
        elif layer == IPV4:
            layer = internet.ipv4(packet, header)
            if layer >= 0:
                identity, offset, more = be16(header, 4) << 32 | layer, be16(header, 6) << 3, u8(header, 6) & 0x20 != 0
        elif layer == IPV6:
            layer = internet.ipv6(packet, header)
        elif layer >= LINK_TYPE:
            layer = links.link(packet, header, layer - LINK_TYPE)
        elif layer - IP_PROTOCOL in internet.EXTENSION_HEADERS:
            layer = internet.extension(packet, header, layer - IP_PROTOCOL)
        elif layer - IP_PROTOCOL == internet.IPV6_FRAGMENT:
            layer = TRUNCATED
            if len(header) >= 8:
                layer, packet.at = IP_PROTOCOL + u8(header, 0), packet.at + 8
                identity, offset, more = be32(header, 4), be16(header, 2), u8(header, 3) & 1 != 0
        elif layer >= IP_PROTOCOL:
            layer = _transport(packet, header, layer - IP_PROTOCOL)
            if layer == DONE and packet.proto != TCP:
                payload_at = packet.at
                layer = _tunnelled(packet, data[packet.at : packet.end])
                if layer != DONE:
                    decoder.outer[0], tunnelled, carrier_at = packet, True, frame.ip_at + 0
                    decoder.outer[0].at = payload_at
        elif layer == ARP_FRAME:
            layer = internet.arp(packet, header)
        elif layer == NSH:
            layer = tunnels.nsh(packet, header)
        else:
            layer = links.shim(packet, header, layer)
        if offset & 0xFFF8 or more:
            outcome = reassemble(decoder.reassembly, data, packets, index, identity, offset & 0xFFF8, more)
            layer = layer if outcome == Outcome.DECODED else stop(outcome)
        if layer < 0:
            break
    if layer in (DONE, AWAITING):
        return layer
    if tunnelled:
        packets[index], frame.ip_at = decoder.outer[0], carrier_at
        return DONE
    return layer if layer < 0 else stop(Outcome.TOO_MANY_LAYERS)


@entry_kernel
def decode(state: Records, data: Bytes, frames: Records, wanted: int, packets: Records, last: bool) -> int:
    """Decode the first `wanted` frames; any after them only inform the clock. Returns the number of packets."""
    decoder, count = state[0], 0
    clock, ring = decoder.clock, decoder.reassembly
    for index in range(wanted):
        frame = frames[index]
        prefetch(data, frames[min(index + 8, wanted - 1)].at, 2)
        nanos = advance_clock(clock, frames, index)
        if ring.oldest < ring.next:
            count = give_up(ring, clock.tick, PATIENCE_SECONDS, packets, count)
        packets[count] = decoder.blank[0]
        packet = packets[count]
        packet.micros, packet.tick, packet.frame = nanos // 1000, clock.tick, index
        packet.frames, packet.frame_bytes = 1, frame.length
        packet.at, packet.end, packet.wire_end = frame.at, frame.at + frame.held, frame.at + frame.length
        first_layer = ETHERNET if frame.link == links.ETHERNET_LINK else LINK_TYPE + frame.link
        outcome = -1 - _walk(decoder, data, frame, packets, count, first_layer)
        packet.outcome = outcome
        decoder.outcomes[outcome] += 1
        decoder.bytes += frame.length
        count += 1
    if last:
        count = give_up(ring, clock.tick, 0, packets, count)
    for index in range(count):
        packets[index].number = decoder.packets + index
    decoder.packets += count
    return count
