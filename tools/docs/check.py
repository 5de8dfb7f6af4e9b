"""usage: check.py XML SITE

Reports each public name in Doxygen's XML that has no comment, and each broken link in the site.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree


def is_described(node: ElementTree.Element) -> bool:
    parts = node.findall("briefdescription") + node.findall("detaileddescription")
    return any(text.strip() for part in parts for text in part.itertext())


def undocumented(xml: Path) -> Iterator[str]:
    """Doxygen's own warnings leave out enumerators, and all that a file without @file has."""
    for file in sorted(xml.glob("*.xml")):
        for scope in ElementTree.parse(file).iter("compounddef"):
            if scope.get("kind") in ("page", "dir") or scope.get("prot") == "private":
                continue
            if scope.findtext("compoundname") == "std":
                continue
            members = [m for m in scope.iter("memberdef") if m.get("prot") != "private"]
            for node in members if scope.get("kind") == "file" else [scope, *members]:
                place = next(node.iterfind("location"))
                for each in [node, *node.iter("enumvalue")]:
                    if not is_described(each):
                        name = each.findtext("name") or each.findtext("compoundname")
                        yield f"{place.get('file')}:{place.get('line')}: {name} is not documented"


def broken_links(site: Path) -> Iterator[str]:
    pages = {page: page.read_text(encoding="utf-8") for page in site.rglob("*.html")}
    anchors = {
        page.resolve(): set(re.findall(r' (?:id|name)="([^"]*)"', text))
        for page, text in pages.items()
    }
    for page, text in sorted(pages.items()):
        for link in sorted(set(re.findall(r'<\w[^>]* (?:href|src)="([^"]*)"', text))):
            url = urlsplit(html.unescape(link))
            # Doxygen writes the last even if all nested classes are private; site.css hides it.
            if url.scheme or url.netloc or link == "#nested-classes":
                continue
            target = (page.parent / unquote(url.path) if url.path else page).resolve()
            anchor = unquote(url.fragment)
            if not target.is_file() or (anchor and anchor not in anchors.get(target, ())):
                yield f"{page}: broken link {link}"


xml, site = map(Path, sys.argv[1:])
sys.exit("\n".join([*undocumented(xml), *broken_links(site)]) or None)
