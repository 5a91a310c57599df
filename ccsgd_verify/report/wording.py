"""Numbers and messages as the page writes them."""

import re

from markupsafe import Markup, escape

CODE = re.compile(r"`([^`\n]+)`")


def number(value: float | str) -> str:
    """Whole numbers and thousands in full, and the rest to three digits."""
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, int) or 999 <= abs(value) < 1e6:
        return f"{round(value):,}".replace("-", "−")
    return rounded(value, 3).replace("inf", "∞").replace("nan", "not a number")


def rounded(value: float, digits: int) -> str:
    """To so many significant digits, with true minus signs and a short exponent: −1.5e−7."""
    mantissa, _, power = f"{value:.{digits}g}".partition("e")
    return (f"{mantissa}e{int(power)}" if power else mantissa).replace("-", "−")


def signed(value: float) -> str:
    """A difference to two digits, with its sign."""
    return ("+" if value > 0 else "") + number(float(f"{value:.2g}"))


def prose(text: str) -> Markup:
    """A message as HTML. What stands between backticks is set as code, and nothing else is markup."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(text))))
