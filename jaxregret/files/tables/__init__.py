"""Any table as a view in DuckDB, and its cells as numbers and labels."""
