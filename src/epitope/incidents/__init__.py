"""Findings to incidents. Detectors' findings enter; a short ranked list leaves. Nothing here reads or stores anything."""
