"""Three mornings at a made-up office. Its outside addresses and names are those reserved for documentation."""

from random import Random

from epitope.capture.packets import ACK, RST, SYN, TCP
from epitope.synthetic.payloads import dns_answer, dns_query, http_request, http_response, tls_hello, tls_record
from epitope.synthetic.wire import START, STEP, Wire, tcp

DESKS = [f"10.0.0.{number}" for number in range(20, 32)]
RESOLVER, INTRANET = "10.0.0.1", "10.0.0.5"
SITES = {
    f"{name}.example.com": f"198.51.100.{10 + index}"
    for index, name in enumerate(("news", "mail", "shop", "maps", "docs", "video"))
}
MORNING = 3 * 3600


def office(day: int, visits: int = 1500) -> Wire:
    wire, chance = Wire(START + day * 86400), Random(day)
    for _ in range(visits):
        time, desk = chance.uniform(0, MORNING), chance.choice(DESKS)
        name, address = chance.choice([*SITES.items(), ("intranet.example.org", INTRANET)])
        wire.exchange(time, desk, RESOLVER, 53, dns_query(name), dns_answer(name, address))
        connection = wire.connect(time + 0.01, desk, address, 80 if address == INTRANET else 443)
        if address == INTRANET:
            connection.ask(
                http_request(name, chance.choice(["/", "/menu", "/rota"])), http_response(bytes(chance.randrange(3000)))
            )
        else:
            connection.ask(tls_hello(name), tls_record(bytes(900)))
            for _ in range(chance.randint(1, 3)):
                connection.ask(
                    tls_record(bytes(chance.randrange(80, 700))), tls_record(bytes(chance.randrange(200, 4000)))
                )
        connection.wait(chance.expovariate(0.5)).close()
    return wire


def port_scan(
    wire: Wire, time: float, actor: str, target: str, ports: int = 1000, gap: float = 0.002, flags: int = SYN
) -> None:
    for index, port in enumerate(Random(1).sample(range(1, ports + 1), ports)):
        now = time + index * gap
        wire.send(now, actor, target, TCP, tcp((40000, port), flags, window=1024))
        is_open = flags == SYN and port in (22, 80)
        wire.send(now + STEP / 2, target, actor, TCP, tcp((port, 40000), (SYN if is_open else RST) | ACK))


def implant(wire: Wire, host: str, server: str, port: int) -> None:
    """Small uploads in a protocol of its own, at random times: too little for any behaviour to notice."""
    chance = Random(host)
    for _ in range(40):
        upload = b"\xc7\x01\x00\x10" + bytes(12) + chance.randbytes(chance.randrange(20_000, 60_000))
        wire.connect(chance.uniform(3600, MORNING), host, server, port).ask(upload, b"\x00\x01").close()


def story() -> dict[str, bytes]:
    monday, tuesday, wednesday = office(0), office(1, 500), office(2, 500)
    port_scan(tuesday, 1800, "10.0.0.99", INTRANET)
    implant(tuesday, DESKS[3], "203.0.113.7", 7443)
    implant(wednesday, DESKS[8], "192.0.2.200", 9001)
    return {"monday": monday.pcap(), "tuesday": tuesday.pcap(), "wednesday": wednesday.pcap()}
