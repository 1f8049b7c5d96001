"""Prometheus metrics. Labels are route templates and statuses, never IDs, so their number is bounded."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from service.store import upkeep
from service.store.store import Store

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0)


class Telemetry:
    """Plain counts, turned into metrics at each scrape: the library's own counters take a lock at each request."""

    def __init__(self) -> None:
        self.rows_learned = self.rows_predicted = 0
        self.requests: dict[tuple[str, str, int], list[float]] = defaultdict(lambda: [0] * (len(_BUCKETS) + 2))

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        counts = self.requests[method, route, status]
        counts[bisect_left(_BUCKETS, seconds)] += 1
        counts[-1] += seconds

    def scrape(self, store: Store) -> bytes:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Scrape(self, store))
        return generate_latest(registry)


class _Scrape(Collector):
    def __init__(self, telemetry: Telemetry, store: Store) -> None:
        self._telemetry, self._store = telemetry, store

    def collect(self) -> Iterator[Metric]:
        telemetry, store, labels = self._telemetry, self._store, ["method", "route", "status"]
        totals = CounterMetricFamily("vermis_requests", "Requests answered.", labels=labels)
        times = HistogramMetricFamily("vermis_request_seconds", "Time to answer.", labels=labels)
        for (method, route, status), (*counts, seconds) in telemetry.requests.items():
            totals.add_metric([method, route, str(status)], sum(counts))
            buckets = zip([*map(str, _BUCKETS), "+Inf"], accumulate(counts), strict=True)
            times.add_metric([method, route, str(status)], list(buckets), seconds)
        yield from (totals, times)
        yield CounterMetricFamily("vermis_rows_learned", "Rows learned online.", telemetry.rows_learned)
        yield CounterMetricFamily("vermis_rows_predicted", "Rows predicted.", telemetry.rows_predicted)
        yield CounterMetricFamily("vermis_commits", "Journal transactions.", store.commits)
        yield GaugeMetricFamily("vermis_models", "Models stored.", store.count)
        yield GaugeMetricFamily("vermis_resident_models", "Models in memory.", len(store.slots))
        yield GaugeMetricFamily("vermis_resident_bytes", "Their size, about.", upkeep.resident_bytes(store))
        damaged = sum(bool(slot.head.damage) for slot in store.slots.values())
        yield GaugeMetricFamily("vermis_damaged_models", "Models in memory whose record cannot be read.", damaged)
