"""Whatever the user has, as batches. Paths enter; batches and an account of every record leave."""
