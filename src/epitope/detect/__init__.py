"""The stages of detection. Batches enter, in any order; findings leave, when asked for.

A detector declares what it counts as a `Tally`, and judges the merged counts. It keeps no state of its own.
"""
