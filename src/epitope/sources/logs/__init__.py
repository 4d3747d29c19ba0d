"""Flow and protocol logs, one format a file. Blocks of text enter; batches in our schema leave.

A format only renames and converts. Parsing text, counting bad rows, pairing one-way records and deriving slices are
shared.
"""
