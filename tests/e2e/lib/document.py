"""Reads a page."""
from html.parser import HTMLParser


class Document(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.prose = ""  # the text without the style sheet
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        self.prose += "" if self.lasttag == "style" else f" {data}"

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]
