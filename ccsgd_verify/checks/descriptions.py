"""Describes each kind of subject for the top of a report, without calling its code."""

from functools import singledispatch

from ..problems.subject import Subject
from ..results import Description


@singledispatch
def describe(subject: Subject) -> Description:
    """What the subject's verdict is about. A new kind of subject adds its own with ``@describe.register``."""
    return Description(subject=subject.name)
