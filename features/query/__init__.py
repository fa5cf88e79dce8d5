"""The DuckDB views over a store, and running a user's query."""
