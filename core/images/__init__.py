"""Finding, reading and writing scans."""
