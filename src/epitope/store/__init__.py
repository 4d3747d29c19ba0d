"""The state folder: one database of incidents, signatures, suppressions, what is normal, accounts and an audit.

Each command's changes are one transaction, so a state is always whole. Only database.py, postgresql.py, moving.py and
backups.py know whether it is SQLite or PostgreSQL.
"""
