"""Matplotlib's SVG, cut down to what a page needs."""

import re
from xml.etree import ElementTree

DECIMALS = re.compile(r"(\.\d)\d+")  # a tenth of a point is finer than a screen or a printer shows
GEOMETRY = ("d", "x", "y", "width", "height", "transform")
NAMESPACE = re.compile(r"\{.*\}")
IDS = re.compile(r"""(?:(?<= id=")|(?<= href="#)|(?<="url\(#))(?=[^<]*>)""")  # where one starts, inside a tag
FONT = re.compile(r"font[^;]*;? ?")


def compact(document: str) -> str:
    """An ``<svg>`` element to put inline, which takes its size and its font from the page."""
    root = ElementTree.fromstring(document)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    del root[:2]  # the metadata, and a style sheet that would apply to the whole page
    for element in root.iter():
        element.tag, element.tail = NAMESPACE.sub("", element.tag), None
        element.attrib = {NAMESPACE.sub("", name): _short(name, value) for name, value in element.items()}
        if element.tag == "g":
            element.attrib.pop("id", None)  # the same in every chart
            element.text = None
    return ElementTree.tostring(root, encoding="unicode")


def with_own_ids(svg: str, number: int) -> str:
    """Charts share the ids of their markers and frames, and a browser would look for those in a hidden chart."""
    return IDS.sub(f"f{number}", svg)


def _short(attribute: str, value: str) -> str:
    if attribute in GEOMETRY:
        return " ".join(DECIMALS.sub(r"\1", value).split())
    return FONT.sub("", value).replace(": ", ":")
