"""The console and the JSON API: a thin shell around a state. Pages only read; their buttons call the JSON API."""
