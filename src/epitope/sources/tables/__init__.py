"""Any input enters; rows for learning leave: typed feature columns, and `_`-columns that say more about each row."""
