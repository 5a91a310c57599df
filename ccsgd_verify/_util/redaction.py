"""Takes folders and data out of text that is not ours, so that a report which quotes it can be forwarded."""

import re

LONGEST_QUOTE = 300  # characters of someone's exception or expression
HIDDEN = "…"

# An absolute path with its last part as the one group. A folder's name may hold spaces.
QUOTED_PATH = re.compile(r"""(?<=['"])(?:~|[A-Za-z]:)?[/\\][^'"\n]*[/\\]([^'"\n]*)(?=['"])""")
_NAME = r"""[^/\\\s'"():,]+"""
PATH = re.compile(rf"(?<![\w)\]/.])(?:~|[A-Za-z]:)?(?:[/\\]+{_NAME}(?: {_NAME})*)+[/\\]+({_NAME})")
FILE_NAME = re.compile(r".+\.\w+\W*")

# Whole numbers that describe an array or a call, and not its contents.
_SHAPE = r"[(\[][\d, ]*[)\]]"
STRUCTURE = (
    rf"\b(?:shapes?|Size|broadcasting:)(?: ?(?:and |to |into )?{_SHAPE},?)+"
    r"|(?:\b(?:Errno|base|axis|dim|dimension|operand|with size|of size|different from)"
    r"|\((?:size|expected)) \d+\b(?!\.\d)"
    r"|(?<=\d, )got \d+\)|(?<=dimensions \()has \d+|(?<=\) )requires \d+\)"
    r"|\b\d+(?= (?:required )?positional| (?:was|were) (?:given|indexed)|-dimensional| dimension|-th leading)"
)
NUMBER = r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?j?"
UNREADABLE = r"(?:(?<=to float: )|(?<=with base 10: )|(?<=convert string ))'[^']*'"
# A run of numbers is hidden as one. So is the text that could not be read as a number.
VALUES = re.compile(rf"(?P<kept>{STRUCTURE})|{NUMBER}(?:[-+, \[\]]*(?:{NUMBER}|(?<=[-+])\d[\d.]*j))*|{UNREADABLE}")


def without_quoted_folders(code: str) -> str:
    """Source code with each absolute path in a string cut down to its file's name. Divisions are left alone."""
    return QUOTED_PATH.sub(_file_name, code)


def without_folders(text: str) -> str:
    """The text with each absolute path cut down to its file's name.

    Examples
    --------
    >>> without_folders("No such file: '/home/ann/trial 2/rows.csv'")
    "No such file: 'rows.csv'"
    """
    return PATH.sub(_file_name, without_quoted_folders(text))


def redacted(text: str) -> str:
    """An exception's text on one line, without folders and without any number that could be a value in the data.

    Examples
    --------
    >>> redacted("bad row [63.0, 1.0] for shape (5, 2)")
    'bad row […] for shape (5, 2)'
    """
    line = " ".join(without_folders(text[: 10 * LONGEST_QUOTE]).split())
    return shortened(VALUES.sub(lambda match: match["kept"] or HIDDEN, line), LONGEST_QUOTE)


def _file_name(path: re.Match[str]) -> str:
    """A last part without a suffix is a folder, which may bear someone's name."""
    return path[1] if FILE_NAME.fullmatch(path[1]) else HIDDEN


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + HIDDEN
