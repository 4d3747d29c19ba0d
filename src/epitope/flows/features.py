"""What the baseline and learned signatures can say about a flow, with the words for it."""

from dataclasses import dataclass
from functools import cache

import polars as pl

from epitope.flows.domains import longest_label, registrable_domain

col = pl.col


@dataclass(frozen=True)
class Feature:
    words: str
    is_quantity: bool = False  # compared by size, not by equality
    from_client: bool = True  # else it tells how the server answered


FEATURES = {
    "proto": Feature("protocol"),
    "app_proto": Feature("application protocol"),
    "flags_toserver": Feature("client's TCP flags"),
    "icmp_type": Feature("ICMP type"),
    "icmp_code": Feature("ICMP code"),
    "login_failures": Feature("refused logins", True),
    "dns_label_length": Feature("longest label in the DNS name", True),
    "dns_name_length": Feature("DNS name length", True),
    "dns_queries": Feature("DNS queries", True),
    "http_path": Feature("HTTP path"),
    "http_user_agent": Feature("HTTP user agent"),
    "http_method": Feature("HTTP method"),
    "payload_prefix": Feature("first payload bytes"),
    "window_toserver": Feature("client's first TCP window"),
    "tcp_options": Feature("bytes of TCP options"),
    "dest_port": Feature("server port"),
    "size_max_toserver": Feature("largest payload sent", True),
    "size_mean_toserver": Feature("mean payload sent", True),
    "payload_toserver": Feature("payload bytes sent", True),
    "data_pkts_toserver": Feature("packets with payload sent", True),
    "pkts_toserver": Feature("packets sent", True),
    "http_requests": Feature("HTTP requests", True),
    "gap_mean_toserver": Feature("mean seconds between packets sent", True),
    "duration": Feature("duration in seconds", True),
    "dns_type": Feature("DNS query type"),
    "ja4": Feature("JA4 fingerprint"),
    "hassh": Feature("HASSH fingerprint"),
    "ssh_client": Feature("SSH client"),
    "dns_domain": Feature("DNS domain"),
    "sni": Feature("TLS server name"),
    "payload_toclient": Feature("payload bytes received", True, from_client=False),
    "pkts_toclient": Feature("packets received", True, from_client=False),
    "size_max_toclient": Feature("largest payload received", True, from_client=False),
}


@cache
def feature(name: str) -> pl.Expr:
    match name:
        case "dns_label_length":
            return longest_label(col("dns_name")).alias(name)
        case "dns_name_length":
            return col("dns_name").str.len_bytes().alias(name)
        case "dns_domain":
            return registrable_domain(col("dns_name")).alias(name)
        case "payload_prefix":  # a known protocol always starts the same, ARP with an address, and masked text alike
            telling = col(name).str.replace_all("2a|0d|0a|20", "").str.len_bytes() >= 8
            return pl.when(col("app_proto").is_null() & (col("proto") != "ARP") & telling).then(name)
        case "http_path":
            return col("http_uri").str.replace(r"\?.*", "").alias(name)
    return col(name)


SERVICE = pl.concat_str("proto", "dest_port", separator=" port ", ignore_nulls=True)
