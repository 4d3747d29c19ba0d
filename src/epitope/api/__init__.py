"""The jobs that users ask for, joining sources, the engine, the store and outputs. The command calls only these."""
