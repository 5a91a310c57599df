"""The data of a figure. A check describes its plots in these terms, and a renderer draws them."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["measured", "control", "theory", "other"]


@dataclass(frozen=True)
class Series:
    """One labelled curve or set of points. ``band`` says what ``low`` and ``high`` mean."""

    label: str
    role: Role
    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    band: str = ""


@dataclass(frozen=True)
class Mark:
    """A labelled line across a chart at ``at``, or a shaded span from there to ``until``."""

    label: str
    axis: Literal["x", "y"]
    at: float
    until: float | None = None


@dataclass(frozen=True)
class Chart:
    """A figure's data. With ``categories``, x holds indices into them and points are not joined."""

    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    marks: tuple[Mark, ...] = ()
    log_x: bool = False
    log_y: bool = False
    categories: tuple[str, ...] = ()
