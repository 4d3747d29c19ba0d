"""A sensor's figures, served for Prometheus."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from epitope.files import naming_errors
from epitope.outputs.endpoints import endpoint


class Measure(NamedTuple):
    name: str  # a counter's ends in _total
    meaning: str
    value: float | Mapping[str, float]
    label: str = ""  # what the keys of a mapping are


class _Measures(Collector):
    def __init__(self, measure: Callable[[], Iterable[Measure]]) -> None:
        self._measure = measure

    def collect(self) -> Iterator[Metric]:
        for name, meaning, value, label in self._measure():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"epitope_{name}", meaning, labels=[label] if label else [])
            for key, number in value.items() if isinstance(value, Mapping) else [("", value)]:
                family.add_metric([str(key)] if label else [], number)
            yield family


@contextmanager
def serving_metrics(address: str, measure: Callable[[], Iterable[Measure]]) -> Iterator[int]:
    """Gives the port. `address` is a port on loopback, or ADDRESS:PORT."""
    (host, port), registry = endpoint(address), CollectorRegistry()
    registry.register(_Measures(measure))
    ProcessCollector(registry=registry)
    with naming_errors(f"metrics on {address}"):
        server, _ = start_http_server(port, host, registry)
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
