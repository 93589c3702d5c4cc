"""Make the links that work in the repository work on the site too.

Sphinx reads only docs/, but the pages also link to the README, the changelog, the lessons and the
source. So the lessons are copied into docs/, each linked source file or folder gets a page, and
links are pointed at these. A link to a file that does not exist is left for Sphinx to warn about.
"""

import html
import inspect
import posixpath
import re
import shutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer, TextLexer
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
LESSONS = ROOT / "notebooks"
INCLUDED = {ROOT / "README.md": DOCS / "index.md", ROOT / "CHANGELOG.md": DOCS / "changelog.md"}
# Code is matched as well, so that `kernel[grid, block](array)` is not taken for a link.
CODE_OR_LINK = re.compile(r"(?s)```.*?```|`[^`]*`|\]\((?P<path>[\w./-]+)(?P<heading>#[\w-]+)?\)")
LESSON_LIST = "\n```{toctree}\n:glob:\n:hidden:\n\n[0-9]*\n```\n"


def copy_lessons(app: Sphinx, *_: object) -> None:
    copy = DOCS / LESSONS.name
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(LESSONS, copy, ignore=shutil.ignore_patterns("solutions", ".*"))
    with (copy / "README.md").open("a", encoding="utf-8") as contents:
        contents.write(LESSON_LIST)


def place_in_docs(path: Path) -> Path | None:
    """Give the file in docs/ that stands for one in the repository, or None if it is source."""
    if path.is_relative_to(LESSONS):
        return DOCS / path.relative_to(ROOT)
    is_page_or_picture = path.is_relative_to(DOCS) and path.suffix in (".md", ".png")
    return path if is_page_or_picture else INCLUDED.get(path)


def source_page(path: Path) -> str:
    return f"source/{path.relative_to(ROOT).as_posix()}"


def linked_sources(app: Sphinx) -> set[Path]:
    """Give the files and folders that need a page. Sphinx keeps them from one build to the next."""
    return vars(app.env).setdefault("linked_sources", set())


def relinked(app: Sphinx, text: str, written_in: Path, page: str) -> str:
    """Rewrite the links of Markdown that lies in the folder `written_in` and is shown as `page`."""

    def relative(target: str) -> str:
        return posixpath.relpath(target, posixpath.dirname(page) or ".")

    def relink(match: re.Match[str]) -> str:
        if not match["path"] or not (target := (written_in / match["path"]).resolve()).exists():
            return match[0]
        if place := place_in_docs(target):
            return f"]({relative(place.relative_to(DOCS).as_posix())}{match['heading'] or ''})"
        linked_sources(app).add(target)
        return f"]({relative(source_page(target))}.html){{.external}}"

    return CODE_OR_LINK.sub(relink, text)


def relink_page(app: Sphinx, page: str, text: list[str]) -> None:
    path = Path(app.env.doc2path(page))
    if path.suffix == ".md":
        text[0] = relinked(app, text[0], path.parent, page)


def relink_included(app: Sphinx, path: Path, page: str, text: list[str]) -> None:
    text[0] = relinked(app, text[0], (DOCS / path).resolve().parent, page)


def link_to_definition(app: Sphinx, module: str, name: str) -> str | None:
    """Give the address of a public name's source, as seen from its page in api/generated/."""
    value = inspect.unwrap(getattr(import_module(module), name, None))
    if inspect.isclass(value) and module == "numba_pool.torch":
        path, line = ROOT / "numba_pool/torch/_modules.py", 1  # they claim another module
    elif inspect.isclass(value) or inspect.isfunction(value):
        path, line = Path(inspect.getfile(value)), inspect.getsourcelines(value)[1]
    else:
        return None
    linked_sources(app).add(path)
    return f"../../{source_page(path)}.html#line-{line}"


def source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    waiting, done = {path for path in linked_sources(app) if path.exists()}, set()
    while waiting:
        path = waiting.pop()
        done.add(path)
        if path.is_dir():
            children = sorted(child for child in path.iterdir() if child.name != "__pycache__")
            waiting |= set(children) - done
            body = folder_as_html(path, children)
        else:
            lexer = PythonLexer() if path.suffix == ".py" else TextLexer()
            body = highlight(path.read_text("utf-8"), lexer, HtmlFormatter(linespans="line"))
        title = html.escape(path.relative_to(ROOT).as_posix())
        yield source_page(path), {"title": title, "body": f"<h1>{title}</h1>{body}"}, "page.html"


def folder_as_html(folder: Path, children: list[Path]) -> str:
    links = (f'<a href="{folder.name}/{child.name}.html">{child.name}</a>' for child in children)
    return f"<ul>{''.join(f'<li>{link}</li>' for link in links)}</ul>"


def set_up_source_links(app: Sphinx) -> None:
    app.config.linkcode_resolve = lambda domain, found: link_to_definition(
        app, found["module"], found["fullname"]
    )


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("config-inited", copy_lessons)
    app.connect("builder-inited", set_up_source_links)
    app.connect("source-read", relink_page)
    app.connect("include-read", relink_included)
    app.connect("html-collect-pages", source_pages)
    return {"parallel_read_safe": False}  # other processes could not add to `linked_sources`
