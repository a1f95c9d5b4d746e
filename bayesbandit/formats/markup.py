"""XML elements that know their line, parsed with entities forbidden."""

import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from bayesbandit.formats.errors import Fault, check_length
from bayesbandit.formats.reading import open_model

# XML's own white space: `str.split` would also cut at some bytes of misdeclared UTF-8.
_WORD = re.compile(r"[^ \t\r\n]+")


class Node(Element):
    line = 1

    def one(self, tag: str) -> "Node":
        found = self.all(tag)
        if len(found) != 1:
            place = found[1].line if found else self.line
            raise Fault(place, f"<{self.tag}> needs one <{tag}>, and has {len(found)}")
        return found[0]

    def all(self, tag: str) -> list[Any]:
        return self.findall(tag)

    def only(self, *tags: str) -> list[Any]:
        """All children, which must have these tags: a misspelt one would be skipped unnoticed."""
        children: list[Any] = list(self)
        for child in children:
            if child.tag not in tags:
                expected = " or ".join(f"<{tag}>" for tag in tags)
                raise Fault(child.line, f"expected {expected} in <{self.tag}>, not <{child.tag}>")
        return children

    def attribute(self, name: str) -> str:
        if name not in self.attrib:
            raise Fault(self.line, f"<{self.tag}> needs the attribute {name}")
        return self.attrib[name].strip()

    def words(self) -> list[str]:
        return _WORD.findall(self.text or "")


def parse(path: str) -> Node:
    def make_node(tag: str, attributes: dict[str, str]) -> Node:
        node = Node(tag.rpartition("}")[2], attributes)
        node.line = expat.CurrentLineNumber
        return node

    parser = DefusedXMLParser(target=TreeBuilder(element_factory=make_node))
    expat, length = parser.parser, 0
    try:
        with open_model(path, "rb") as file:
            while chunk := file.read(2**20):
                check_length(length := length + len(chunk))
                parser.feed(chunk)
        return parser.close()
    except ParseError as error:
        raise Fault(error.position[0], f"malformed XML: {ErrorString(error.code)}") from None
    except DefusedXmlException:
        raise Fault(expat.CurrentLineNumber, "XML entity declarations are refused") from None
    except LookupError as error:
        raise Fault(1, str(error)) from None
