"""The live sensor. Traffic enters through feeds, each on a thread; incidents leave to the state and to whoever is told.

One thread owns the engine. All that can block, such as the database, loading rules or sending mail, runs on others.
"""
