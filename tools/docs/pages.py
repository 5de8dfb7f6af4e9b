"""usage: pages.py WORK SITE

Turns the Markdown pages into WORK/pages.dox for Doxygen, and reports their broken links.

GitHub's own renderer, cmark-gfm, makes the HTML, so a page and its links mean the same in both
places. A source file or folder that a page links to gets a page too, and pictures go to SITE.
"""

import html
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

WORK, SITE = map(Path, sys.argv[1:])
README = Path("README.md")
PICTURES = {".svg", ".png", ".jpg", ".gif"}
CPP = {".hpp", ".cpp", ".cuh", ".cu", ".h", ".c"}

queue = [README]  # The files and folders that get a page, in the order first linked to.
broken: list[str] = []
fragment_numbers = count()


def plain(markup: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


@cache
def render(page: Path) -> str:
    """Returns a Markdown file as HTML, with the ids that GitHub gives its headings."""
    seen: Counter[str] = Counter()

    def add_id(heading: re.Match[str]) -> str:
        slug = re.sub(r"[^\w -]", "", plain(heading[2]).lower()).replace(" ", "-")
        repeat = f"-{seen[slug]}" if seen[slug] else ""
        seen[slug] += 1
        return f'<{heading[1]} id="{slug}{repeat}">{heading[2]}</{heading[1]}>'

    command = ["cmark-gfm", "--unsafe", "-e", "table", "-e", "strikethrough", "-e", "autolink"]
    body = subprocess.check_output([*command, page], encoding="utf-8")
    return re.sub(r"<(h[1-6])>(.*?)</\1>", add_id, body, flags=re.S)


def in_repository(path: Path) -> bool:
    outside = re.match(r"(\.\.|\.git|build[^/]*)/|.*/__pycache__/", f"{path}/")
    return path.exists() and not outside


def has_anchor(path: Path, anchor: str) -> bool:
    if path.suffix == ".md":
        return anchor in re.findall(r'<\w[^>]* (?:id|name)="([^"]*)"', render(path))
    lines = re.fullmatch(r"(?:L\d+-)?L(\d+)", anchor)
    return bool(lines and path.is_file() and int(lines[1]) <= len(path.read_bytes().splitlines()))


def name_of(path: Path) -> str:
    return "index" if path == README else "page_" + re.sub(r"\W", "_", str(path))


def address_of(path: Path) -> str:
    """Returns where a file or folder is in the site, and sees that it gets there."""
    if path.suffix in PICTURES:
        (SITE / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, SITE / path)
        return str(path)
    if path not in queue:
        queue.append(path)
    return f"{name_of(path)}.html"


def relink(page: Path, link: str) -> str:
    """Checks a link of a Markdown page, and returns its counterpart in the site."""
    url = urlsplit(html.unescape(link))
    if url.scheme or url.netloc:
        return link
    start = Path() if url.path.startswith("/") else page.parent
    path = Path(os.path.normpath(start / unquote(url.path).lstrip("/"))) if url.path else page
    if not in_repository(path):
        broken.append(f"{page}: broken link {link}: {path} is not in the repository")
    elif url.fragment and not has_anchor(path, unquote(url.fragment)):
        broken.append(f"{page}: broken link {link}: {path} has no such heading or line")
    else:
        keeps_anchor = url.fragment and path.suffix == ".md"
        return address_of(path) + (f"#{url.fragment}" if keeps_anchor else "")
    return "#"


def include(text: str, suffix: str) -> str:
    """Returns the command that shows C++ with highlighting and links, or HTML as it is."""
    file = WORK / f"fragment{next(fragment_numbers)}{suffix}"
    file.write_text(text, encoding="utf-8")
    return f"@include {file}" if suffix == ".cpp" else f"@htmlinclude[block] {file}"


def convert(path: Path) -> tuple[str, list[str]]:
    """Returns the title of a file's or folder's page, and the commands that make its body."""
    if path.is_dir():
        entries = filter(in_repository, sorted(path.iterdir()))
        items = "".join(f'<li><a href="{address_of(e)}">{e.name}</a></li>' for e in entries)
        return f"{path}/", [include(f"<ul>{items}</ul>", ".html")]
    if path.suffix != ".md":
        text = path.read_text(encoding="utf-8", errors="replace")
        if path.suffix in CPP:
            return str(path), [include(text, ".cpp")]
        return str(path), [include(f"<pre>{html.escape(text)}</pre>", ".html")]

    link = r'(<\w[^>]* (?:href|src|srcset)=")([^"]*)'
    body = re.sub(link, lambda found: found[1] + relink(path, found[2]), render(path))
    title = str(path)
    if heading := re.match(r'<h1 (id="[^"]*")>(.*)</h1>', body):
        title, body = plain(heading[2]), f"<a {heading[1]}></a>{body[heading.end() :]}"
    pieces = re.split(r'<pre><code class="language-cpp">(.*?)</code></pre>', body, flags=re.S)
    return title, [
        include(html.unescape(piece), ".cpp") if index % 2 else include(piece, ".html")
        for index, piece in enumerate(pieces)
    ]


def comment(*lines: str) -> str:
    return "/** " + "\n".join(lines) + "\n*/\n"


def main() -> None:
    pages = {README: convert(README)}  # First, so that its links give the others their order.
    for page in sorted([*Path().glob("CONTRIBUTING.md"), *Path("docs").rglob("*.md")]):
        address_of(page)
    for path in queue:  # It grows meanwhile.
        pages[path] = pages.get(path) or convert(path)

    with (WORK / "pages.dox").open("w", encoding="utf-8") as out:
        for path, (title, commands) in pages.items():
            opening = "@mainpage" if path == README else f"@page {name_of(path)}"
            out.write(comment(f"{opening} {title}", *commands))
        sources = [f"- @subpage {name_of(path)}" for path in sorted(pages) if path.suffix != ".md"]
        out.write(comment("@page sources Files that the manual links to", *sources))
    sys.exit("\n".join(broken) or None)


main()
