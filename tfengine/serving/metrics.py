"""The server's Prometheus metrics. No label's value comes from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "tfengine_requests", "Predict requests, by HTTP status.", ["code"], registry=registry
        )
        self.request_seconds = Histogram(
            "tfengine_request_seconds",
            "The time of each answered request, with its wait.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "tfengine_batch_size",
            "Examples that went to the model together.",
            buckets=[2**power for power in range(10)],
            registry=registry,
        )
        self.queue = Gauge(
            "tfengine_queue_requests", "Requests that are not yet answered.", registry=registry
        )
        self.version = Gauge("tfengine_model_version", "The served version.", registry=registry)
        self.reloads = Counter(
            "tfengine_reloads", "Attempts to load a new version.", ["result"], registry=registry
        )
        for result in ("loaded", "failed"):
            self.reloads.labels(result)
