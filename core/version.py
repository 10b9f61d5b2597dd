"""Here and not only in the package's metadata, because a job brings the code without that."""

VERSION = "0.1.0"
