"""An MkDocs hook that turns the manual's LaTeX into MathML, which browsers draw with no script and no network."""

from bs4 import BeautifulSoup
from latex2mathml.converter import convert


def on_page_content(html: str, **_: object) -> str:
    """Replace each formula that the Markdown extension `arithmatex` has marked."""
    page = BeautifulSoup(html, "html.parser")
    for formula in page.select(".arithmatex"):
        mathml = convert(formula.get_text(), display="block" if formula.name == "div" else "inline")
        formula.replace_with(BeautifulSoup(mathml, "html.parser"))
    return str(page)
