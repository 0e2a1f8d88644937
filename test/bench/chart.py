"""The headline comparisons as an SVG bar chart."""

from html import escape
from typing import Iterator, Sequence

from .report import Headline, number
from .senders import FirstReleased, Released, Vector

WIDTH = 720
MARGIN = 20
LINE = 24
BAR_START = 210
LONGEST_BAR = 420


def _lines(headline: Headline) -> Iterator[str]:
    """Each comparison has a scale of its own, which starts at zero."""
    yield f'<text x="{MARGIN}" font-weight="bold">{escape(headline.title[0].upper() + headline.title[1:])}</text>'
    for name, value in headline.values.items():
        length = max(1, round(LONGEST_BAR * value / max(headline.values.values())))
        is_ours = name.startswith(Vector.name) and name not in (FirstReleased.name, Released.name)
        colour = "#0969da" if is_ours else "#afb8c1"
        yield (f'<text x="{BAR_START - 10}" text-anchor="end">{escape(name)}</text>'
               f'<rect x="{BAR_START}" y="-14" width="{length}" height="18" fill="{colour}"/>'
               f'<text x="{BAR_START + length + 8}">{number(value)}</text>')


def draw(headlines: Sequence[Headline]) -> str:
    groups = []
    y = MARGIN // 2
    for headline in headlines:
        for line in _lines(headline):
            y += LINE
            groups.append(f'<g transform="translate(0 {y})">{line}</g>')
        y += MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="14" fill="#1f2328">',
        f"<title>{Vector.name} beside its peers</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        *groups,
        "</svg>\n",
    ])
