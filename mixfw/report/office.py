"""The paper's tables as a Word file and as an Excel workbook. Every cell is text, and nothing in one can run."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import datetime
from html import escape

import docx
import xlsxwriter
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt

from mixfw.report.printed import PrintedTable

FONT, POINTS = "Times New Roman", 9
UNDATED = datetime(2000, 1, 1)
"""So that the same results give the same bytes."""
PORTRAIT_CHARACTERS, LANDSCAPE_CHARACTERS = 135, 185
WIDEST_COLUMN, NARROWEST_STUB, PADDING = 42, 20, 4
ROWS_KEPT_TOGETHER = 45
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_docx(tables: Sequence[PrintedTable]) -> bytes:
    """Three rules to a table, headings that repeat on each page, and a page turned for a wide table."""
    document = docx.Document()
    about = document.core_properties
    about.author, about.comments, about.title, about.created, about.modified = "", "", "Tables", UNDATED, UNDATED
    _add_styles(document)
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(0.9)
    for place, table in enumerate(tables):
        needed = [min(width, WIDEST_COLUMN) + PADDING for width in table.widths]
        is_wide = sum(needed) > PORTRAIT_CHARACTERS
        # Labels may wrap, and numbers should not.
        needed[0] = min(needed[0], max(NARROWEST_STUB, LANDSCAPE_CHARACTERS - sum(needed[1:])))
        if is_wide != (section.orientation == WD_ORIENT.LANDSCAPE):
            section = document.add_section() if place else section
            section.orientation = WD_ORIENT.LANDSCAPE if is_wide else WD_ORIENT.PORTRAIT
            section.page_width, section.page_height = section.page_height, section.page_width
        room = Inches(9.2 if is_wide else 6.7).twips
        document.add_paragraph(NOT_IN_XML.sub(" ", table.title), "TableTitle")
        note = document.add_paragraph(NOT_IN_XML.sub(" ", table.note), "TableNote")
        note._p.addprevious(parse_xml(_table_xml(table, [room * width // sum(needed) for width in needed])))
    file = io.BytesIO()
    document.save(file)
    return _undated(file)


def _add_styles(document: Document) -> None:
    """A journal's template can then restyle every table at once."""
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = FONT, Pt(POINTS)
    normal.paragraph_format.line_spacing = 1
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1.5)
    styles = {
        name: document.styles.add_style(f"Table{name}", WD_STYLE_TYPE.PARAGRAPH)
        for name in ("Title", "Note", "Plain", "Heading", "Indented", "Number", "Column")
    }
    for style in styles.values():
        style.base_style = normal
    styles["Title"].font.size, styles["Note"].font.size = Pt(POINTS + 1.5), Pt(POINTS - 0.5)
    styles["Title"].font.bold = styles["Heading"].font.bold = styles["Column"].font.bold = True
    title = styles["Title"].paragraph_format
    title.space_before, title.space_after, title.keep_with_next = Pt(20), Pt(5), True
    styles["Note"].paragraph_format.space_before, styles["Note"].paragraph_format.keep_together = Pt(4), True
    styles["Indented"].paragraph_format.left_indent = Inches(0.15)
    for name in ("Number", "Column"):
        styles[name].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER


def _table_xml(table: PrintedTable, widths: Sequence[int]) -> str:
    """In one piece, since python-docx has no rules or repeating headings, and is slow to fill cells one by one."""
    rows, lines = [], table.full_lines
    if spans := table.merged_spans:
        rows.append(_row([_cell(text, "Column", count, ruled=bool(text)) for text, _, count in spans], is_header=True))
    unbroken = (text.replace("95% CI", "95%\N{NO-BREAK SPACE}CI") for text in table.headings)
    headings = [_cell(text, "Column" if at else "Heading", ruled=True) for at, text in enumerate(unbroken)]
    rows.append(_row(headings, is_header=True))
    for kind, (label, *others) in lines:
        keep = kind == "heading" or len(lines) <= ROWS_KEPT_TOGETHER
        blank = next((at for at, text in enumerate(others) if text), len(others)) if kind == "heading" else 0
        first = _cell(label, kind.capitalize(), 1 + blank, keep=keep)
        rows.append(_row([first, *(_cell(text, "Number", keep=keep) for text in others[blank:])]))
    rules = "".join(f'<w:{side} w:val="single" w:sz="8"/>' for side in ("top", "bottom"))
    margins = "".join(f'<w:{side} w:w="50" w:type="dxa"/>' for side in ("left", "right"))
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblBorders>{rules}</w:tblBorders>'
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )


def _row(cells: Sequence[str], is_header: bool = False) -> str:
    return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' if is_header else ''}</w:trPr>{''.join(cells)}</w:tr>"


def _cell(text: str, style: str, columns: int = 1, ruled: bool = False, keep: bool = True) -> str:
    rule = '<w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders><w:vAlign w:val="bottom"/>' if ruled else ""
    return (
        f'<w:tc><w:tcPr><w:gridSpan w:val="{columns}"/>{rule}</w:tcPr>'
        f'<w:p><w:pPr><w:pStyle w:val="Table{style}"/>{"<w:keepNext/>" * keep}</w:pPr>'
        f'<w:r><w:t xml:space="preserve">{escape(NOT_IN_XML.sub(" ", text))}</w:t></w:r></w:p></w:tc>'
    )


def _undated(archive: io.BytesIO) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(archive) as dated, zipfile.ZipFile(file, "w") as undated:
        for name in dated.namelist():
            undated.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED, 1)
    return file.getvalue()


def as_xlsx(tables: Sequence[PrintedTable]) -> bytes:
    """A sheet for each table."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": UNDATED})

        def style(**traits: object) -> object:
            return book.add_format({"num_format": "@", **traits})  # as text, a cell stays inert when it is edited

        stubs = {"heading": style(bold=True), "plain": style(), "indented": style(indent=1)}
        column, number = style(bold=True, bottom=1, align="center", text_wrap=True), style(align="center")
        stub, note = style(bold=True, bottom=1), style(top=1)
        for place, table in enumerate(tables, 1):
            sheet, top = book.add_worksheet(f"Table {place}"), 2 if table.merged_spans else 1
            sheet.write_string(0, 0, table.title, stubs["heading"])
            for text, first, count in (span for span in table.merged_spans if span[0]):
                if count > 1:
                    sheet.merge_range(1, first, 1, first + count - 1, "", column)
                sheet.write_string(1, first, text, column)
            for at, (heading, width) in enumerate(zip(table.headings, table.widths, strict=True)):
                sheet.write_string(top, at, heading, column if at else stub)
                sheet.write_blank(top + 1 + len(table.lines), at, None, note)
                sheet.set_column(at, at, min(width, WIDEST_COLUMN) + PADDING)
            for row, (kind, cells) in enumerate(table.lines, top + 1):
                for at, text in enumerate(cells):
                    if text:
                        sheet.write_string(row, at, text, number if at else stubs[kind])
            sheet.write_string(top + 1 + len(table.lines), 0, table.note, note)
            sheet.freeze_panes(top + 1, 0)
    return file.getvalue()
