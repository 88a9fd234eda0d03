"""Users' file names and labels as plain text."""


def printable(text: str) -> str:
    """Control characters written out, so that a name cannot move a terminal's cursor or start a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
