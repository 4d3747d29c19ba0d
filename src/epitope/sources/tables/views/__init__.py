"""Flows enter; rows in the columns, units and spellings of a public data set leave. See docs/features.md."""
