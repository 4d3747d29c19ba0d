from tests.store.taught import anomaly, tuesday_state  # noqa: F401
