"""Turn a file's bytes into text."""


def decode_text(content: bytes, encoding: str, errors: str = "strict") -> str:
    """Turn a file's bytes into text without byte order marks. A logger that appends may write one on every row."""
    return content.decode(encoding, errors).replace("\ufeff", "")
