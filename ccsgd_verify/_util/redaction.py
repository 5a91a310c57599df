"""Keeps the user's own text out of stored reports, so that they can be forwarded.

No pattern can tell a password or a patient's name from other words, so text is judged by where it comes from. Quoted
code loses its strings and comments. What the user's code says as it runs, such as an exception's message, is put
between ‹ and ›: the terminal shows it, and a stored report does not. NumPy's exceptions are no different, because they
quote paths and values too.
"""

import re
import tokenize
from contextlib import suppress
from functools import lru_cache
from io import StringIO

LONGEST_QUOTE = 300  # characters of someone's exception or expression
HIDDEN = "…"

Position = tuple[int, int]  # a line, counted from 1, and a character in it


def private(text: str) -> str:
    """The text on one line, marked as being for the terminal alone."""
    return f"‹{shortened(' '.join(text.replace('›', '>').split()), LONGEST_QUOTE)}›"


def redacted(text: str) -> str:
    """The text without its private parts.

    Examples
    --------
    >>> redacted(f"OSError: {private('no /home/ann')}, in score")
    'OSError: ‹not stored›, in score'
    """
    return re.sub("‹[^›]*›?", "‹not stored›", text)


def quoted_code(source: str, start: Position, end: Position) -> str:
    """The names, numbers and operators between two positions, on one line. Each string reads "…"."""
    text, previous_end, open_strings = "", start, 0
    for token in _tokens(source):
        if token.start < start or token.end > end or token.type == tokenize.COMMENT or not token.string.strip():
            continue
        if not open_strings:
            text += "" if token.start == previous_end else " "
            text += token.string if token.type in (tokenize.NAME, tokenize.NUMBER, tokenize.OP) else f'"{HIDDEN}"'
        kind, previous_end = tokenize.tok_name[token.type], token.end
        # From Python 3.12 on, an f-string is several tokens.
        open_strings += kind.endswith("STRING_START") - kind.endswith("STRING_END")
    return shortened(text.strip().replace("( ", "(").replace(" )", ")"), LONGEST_QUOTE)


@lru_cache
def _tokens(source: str) -> list[tokenize.TokenInfo]:
    """A whole file is read, because a part of one may begin inside a string."""
    with suppress(SyntaxError, tokenize.TokenError):
        return list(tokenize.generate_tokens(StringIO(source).readline))
    return []


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + HIDDEN
