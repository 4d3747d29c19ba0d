"""The state folder: one SQLite database of incidents, signatures, suppressions, the baseline and the benign pool.

Each command's changes are one transaction, so a state is always whole, and copying the one file backs it up.
"""
