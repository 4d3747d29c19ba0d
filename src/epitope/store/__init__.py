"""The state folder: one SQLite database of incidents, signatures, suppressions, what is normal, accounts and an audit.

Each command's changes are one transaction, so a state is always whole. Only database.py and backups.py rely on SQLite.
"""
