"""Matplotlib's SVG, cut down to what a page needs."""

import re
from xml.etree import ElementTree

DECIMALS = re.compile(r"(\.\d)\d+")  # a tenth of a point is finer than a screen or a printer shows
GEOMETRY = ("d", "x", "y", "width", "height", "transform")


def compact(document: str) -> str:
    """An ``<svg>`` element to put inline, which takes its size and its font from the page."""
    root = ElementTree.fromstring(document)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    for element in root.iter():
        _tidy(element)
    _prune(root)
    return ElementTree.tostring(root, encoding="unicode")


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _tidy(element: ElementTree.Element) -> None:
    element.tag, element.tail = _local(element.tag), None
    attributes = element.attrib = {_local(name): value for name, value in element.attrib.items()}
    for name in attributes.keys() & GEOMETRY:
        attributes[name] = " ".join(DECIMALS.sub(r"\1", attributes[name]).split())
    if "style" in attributes:
        rules = attributes["style"].replace(": ", ":").split("; ")
        attributes["style"] = ";".join(rule for rule in rules if not rule.startswith("font"))
    if element.tag == "g":
        attributes.pop("id", None)  # the same in every chart
    if element.tag != "text":
        element.text = None


def _prune(parent: ElementTree.Element) -> None:
    """Drop the style sheet, which would apply to the whole page, and groups that only group."""
    kept: list[ElementTree.Element] = []
    for child in parent:
        _prune(child)
        if child.tag == "g" and not child.attrib:
            kept.extend(child)
        elif child.tag not in ("style", "metadata"):
            kept.append(child)
    parent[:] = kept
