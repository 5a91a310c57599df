"""Numbers and messages as the page writes them."""

import re

from markupsafe import Markup, escape

from .._util.text import written

CODE = re.compile(r"`([^`\n]+)`")
WORD = re.compile(r"(-\S+ [^-\s]\S*|\S+)")  # an option with its value, or any other word


def number(value: float | str) -> str:
    """Whole numbers and thousands in full, and the rest to three digits."""
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, int) or 999 <= abs(value) < 1e6:
        return f"{round(value):,}".replace("-", "−")
    return rounded(value, 3).replace("inf", "∞").replace("nan", "not a number")


def rounded(value: float, digits: int) -> str:
    """To so many significant digits, with true minus signs."""
    return written(f"{value:.{digits}g}").replace("-", "−")


def signed(value: float) -> str:
    """A difference to two digits, with its sign."""
    return ("+" if value > 0 else "") + number(float(f"{value:.2g}"))


def prose(text: str) -> Markup:
    """A message as HTML. What stands between backticks is set as code, and nothing else is markup."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(text))))


def unbroken(command: str) -> Markup:
    """A command as HTML whose lines break only between options. A browser would also break them at any hyphen."""
    return Markup(WORD.sub(r"<span>\1</span>", str(escape(command))))
