"""The result folder: Parquet parts, written atomically by one writer and read through DuckDB."""
