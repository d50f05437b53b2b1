"""The words of a text that is HTML. `export/graph_markup.py` says the same in TensorFlow's ops."""

from __future__ import annotations

import re
from html.parser import HTMLParser

INLINE_TAGS = ("a", "b", "i", "u", "em", "strong", "span", "font", "small", "sub", "sup", "code", "mark", "wbr")
HIDDEN_TAGS = ("style", "script", "title", "xml")
_BLOCK_TAGS = ("html", "body", "head", "p", "div", "table", "tr", "td", "ul", "ol", "li", "h[1-6]", "pre", "blockquote")
# A text that only speaks of `<div>` or `List<String>` closes no element.
IS_HTML = rf"(?i)</({'|'.join((*INLINE_TAGS, *_BLOCK_TAGS))})\s*>|<br\s*/?>|<html[\s>]"
MOST_CHARACTERS = 2_000_000  # A mail's pictures may come before its words.


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_by = ""

    def handle_starttag(self, tag: str, attrs: object = ()) -> None:
        self._hidden_by = self._hidden_by or tag * (tag in HIDDEN_TAGS)
        self.parts.append(" " * (tag not in INLINE_TAGS))

    def handle_endtag(self, tag: str) -> None:
        self._hidden_by *= tag != self._hidden_by
        self.parts.append(" " * (tag not in INLINE_TAGS))

    def handle_data(self, data: str) -> None:
        self.parts.append(data * (not self._hidden_by))


def words_of(text: str) -> str:
    """Gives what a browser would show of HTML, on one line. Any other text stays as it is."""
    if "<" not in text or not re.search(IS_HTML, text := text[:MOST_CHARACTERS]):
        return text
    parser = _Words()
    # Older parsers raise at an unknown `<![`, and `close` takes quadratic time on open tags, so a last tag ends it.
    parser.feed(text.replace("<![", "<!") + "<br>")
    return " ".join("".join(parser.parts).split())
