"""Quinlan's C5.0 and C4.5, from their published descriptions (Quinlan, 1993 and 1996; Kuhn and Johnson, 2013)."""
