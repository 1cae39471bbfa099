"""The pieces that every HTML display is made of.

A plain `str` is always text, and is escaped where it enters a tag; only `Html` is markup. Nothing
here names a colour for text or for a background: it inherits them, and tints with translucent
grey, so that one page suits light and dark themes. No script, font or file is referred to.
"""

from collections.abc import Iterable, Sequence

from ndres._formats import Number

ACCENT = "#3b8ed8"  # at least 3:1 against both white and black

# The class is repeated to outweigh the rules that notebooks have for their tables.
_STYLE = """
& {display:block; box-sizing:border-box; width:fit-content; max-width:100%; margin:2px 0;
   padding:8px 12px; border:1px solid #8885; border-radius:6px; overflow-x:auto; text-align:left;
   font:13px/1.45 system-ui,sans-serif}
& & {margin:4px 0 6px 14px}
& .nd-head {display:flex; flex-wrap:wrap; align-items:baseline; gap:3px 6px}
& .nd-head b {margin-right:4px; overflow-wrap:anywhere}
& .nd-fact {padding:0 6px; border-radius:4px; background:#8882; overflow-wrap:anywhere}
& .nd-note {margin-top:4px; font-size:12px; opacity:.75}
& .nd-problem {margin-top:6px; padding-left:8px; border-left:3px solid #d9663d;
   white-space:pre-wrap}
& .nd-wrap {min-width:8em; max-width:30em; white-space:normal; overflow-wrap:anywhere}
& .nd-wrap .nd-note {margin:0}
& .nd-beside {display:flex; flex-wrap:wrap; align-items:flex-start; gap:0 24px}
& .nd-bar {display:inline-block; width:80px; height:8px; border-radius:2px; background:#8883}
& .nd-bar span {display:block; height:100%; border-radius:2px; background:ACCENT}
& table {width:auto; margin:6px 0 0; border:0; border-collapse:collapse; table-layout:auto;
   color:inherit; font:inherit; font-variant-numeric:tabular-nums}
& table tr, & table tr:hover {border:0; background:none}
& table thead {border:0; background:none}
& table th, & table td {max-width:none; padding:1px 8px; border:0; background:none;
   text-align:left; vertical-align:baseline; white-space:pre}
& table th {font-weight:normal; opacity:.7}
& table thead th {border-bottom:1px solid #8888}
& table .nd-number {text-align:right}
& .nd-values td, & pre, & code {font:12px/1.6 ui-monospace,Menlo,Consolas,monospace}
& pre, & code {margin:4px 0; padding:0; background:none; color:inherit; white-space:pre}
& details {margin-top:4px}
& summary {display:list-item; cursor:pointer}
& img, & svg {display:block; max-width:none; margin:8px 0 0; background:none}
& img {image-rendering:pixelated; outline:1px solid #8885}
"""
_STYLE = " ".join(_STYLE.replace("&", ".ndres.ndres").replace("ACCENT", ACCENT).split())


class Html(str):
    """Markup, which is not escaped again."""


def join(*parts: object) -> Html:
    """The parts one after another, with all but `Html` escaped. None is left out."""
    import html  # whose table of entities would slow `import ndres`

    texts = (x if type(x) is Html else html.escape(str(x)) for x in parts if x is not None)
    # A lone surrogate, as in a file's name, could not be sent to the browser.
    return Html("".join(texts).encode(errors="backslashreplace").decode())


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. `class_` and `stroke_width` stand for `class` and `stroke-width`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{join(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name == "img" else f"{join(*children)}</{name}>"
    return Html(f"<{name}{written}>{end}")


def card(title: str, facts: Iterable[object], *body: object) -> Html:
    """A frame with a title and short facts, of which None and "" are left out."""
    chips = (join(" ", tag("span", fact, class_="nd-fact")) for fact in facts if fact)
    head = tag("div", tag("b", title), *chips, class_="nd-head")
    # MathJax would take a user's text between two dollar signs for a formula.
    return tag("div", head, *body, class_="ndres tex2jax_ignore mathjax_ignore")


def page(content: Html) -> str:
    """What `_repr_html_` returns: a card with the style sheet."""
    return f"<style>{_STYLE}</style>{content}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """What `text_table` shows, as HTML."""
    rows = list(rows)
    if not rows:
        return Html()
    kinds = {
        column: "nd-number" if any(isinstance(row[column], int | Number) for row in rows) else None
        for column in range(len(header))
        if any(row[column] is not None for row in rows)
    }

    def line(name: str, cells: Sequence[object]) -> Html:
        texts = [f"{cell:,}" if type(cell) is int else cell for cell in cells]
        return tag("tr", *(tag(name, texts[column], class_=kinds[column]) for column in kinds))

    head = tag("thead", line("th", header)) if any(header) else None
    return tag("table", head, tag("tbody", *(line("td", row) for row in rows)))


def note(*parts: object) -> Html:
    return tag("div", *parts, class_="nd-note")


def wrapped(*parts: object) -> Html:
    """For a table's cell, which otherwise keeps to one line however narrow the window is."""
    return tag("div", *parts, class_="nd-wrap")


def problem(text: str) -> Html:
    return tag("div", text, class_="nd-problem")


def beside(*parts: object) -> Html:
    """Side by side where there is room."""
    return tag("div", *(tag("div", part) for part in parts if part), class_="nd-beside")


def details(summary: object, *body: object) -> Html:
    """Folded until the summary is clicked."""
    return tag("details", tag("summary", summary), *body)


def bar(part: float, whole: float) -> Html:
    share = min(part / whole, 1) if whole else 0
    return tag("span", tag("span", style=f"width:{share:.1%}"), class_="nd-bar")
