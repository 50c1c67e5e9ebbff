from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    """`bars` has the spans of each kind in each drawn bar, as (start, stop)."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.pieces, self.bars = set(), [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        named = dict(attributes)
        if tag == "svg":
            self.bars.append({})
        if tag == "path" and named["class"] != "grid":
            moves = [[*map(int, move.split(" 5h"))] for move in named["d"].split("M")[1:]]
            self.bars[-1][named["class"]] = [(start, start + length) for start, length in moves]

    def handle_data(self, text):
        self.pieces.append(text)
