"""Text files, as editors and spreadsheets save them."""

import codecs

NOT_TEXT = "\ufffd"


def decoded(data: bytes) -> str:
    """UTF-8 or UTF-16. Other bytes become `NOT_TEXT`, which does no harm in a comment or an unused column."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
