"""Matplotlib's SVG, cut down to what a page needs. It escapes the brackets in text, so each one is a tag's."""

import re

TAG = re.compile(r"\s*(<[^>]*>)")
# Digits that no screen shows, groups' ids, which every chart has, fonts, which the page sets, and spare spaces.
WASTE = re.compile(r'(?<=\.\d\d)\d+|(?<=<g) id="[^"]*"|font[^;"]*;? ?|xlink:|(?<=[\s:])\s+')
START_OF_AN_ID = re.compile(r'(?:(?<= id=")|(?<= href="#)|(?<="url\(#))(?=[^<]*>)')


def compact(document: str) -> str:
    """An ``<svg>`` element to put inline, which takes its size and its font from the page."""
    # The head ends with a style sheet, which would apply to the whole page.
    head, _, body = document.partition("</defs>")
    (view_box,) = re.findall('viewBox="[^"]*"', head)
    return f'<svg {view_box} aria-hidden="true">' + TAG.sub(lambda tag: WASTE.sub("", tag[1]), body)


def with_own_ids(svg: str, number: int) -> str:
    """Charts share the ids of their markers and frames, and a browser would look for those in a hidden chart."""
    return START_OF_AN_ID.sub(f"f{number}", svg)
