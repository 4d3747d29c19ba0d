"""A confirmed attack's flows and a pool of benign ones enter; tested signatures leave. Nothing here is stored."""
