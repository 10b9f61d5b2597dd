"""Reading a YAML spec and checking it."""
