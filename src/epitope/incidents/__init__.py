"""Findings to incidents. Detectors' findings enter; a short ranked list leaves. Nothing here does I/O."""
