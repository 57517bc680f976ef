"""The rows of an xlsx workbook, as text.

A small file can unpack to millions of elements, and openpyxl makes an object of each. So every part is counted first,
by a parser that keeps nothing.
"""

import io
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from typing import IO, Any
from xml.parsers import expat

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.worksheet._reader import WorkSheetParser

from rulings.base.errors import Refused
from rulings.base.text import storable

MOST_UNZIPPED = 100_000_000
MOST_CELLS = 3_000_000
"""The most cells in all sheets, empty ones included."""
MOST_CHARACTERS = 100_000_000
"""The most characters in the cells that are read. A text that is stored once can be shown in every cell."""
MOST_FORMATTING = 300_000
"""The most styles, links, merged ranges and other elements that are not a row, a cell or a text."""
# These four are the limits of Excel itself, or well above them.
SHEET_ROWS, SHEET_COLUMNS, LONGEST_FORMAT, LONGEST_ELEMENT = 2**20, 2**14, 1000, 2**20

MOST_ELEMENTS = {"row": 2 * SHEET_ROWS, "c": MOST_CELLS, "si": MOST_CELLS // 3}
IN_A_CELL = {"v", "f", "is", "t"}
CHUNK = 2**16
SAVE_AS_CSV = "Copy the table to a new workbook, or save it as CSV."


class Workbook:
    def __init__(self, data: bytes, *, columns: int) -> None:
        """Open a workbook, to read at most so many columns of each row."""
        self._columns, self._characters = columns, 0
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        reader.archive = archive = CountedZip(data)
        reader.read_chartsheet = lambda sheet, relation: None
        # These are the stages of `load_workbook` that a cell's value depends on.
        reader.read_manifest()
        reader.read_strings()
        reader.read_workbook()
        apply_stylesheet(archive, reader.wb)
        reader.read_worksheets()
        self.sheets = {sheet.title: sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"}

    def rows(self, title: str) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the cells of each row that is not empty."""
        # `iter_rows` would make up every cell and row that the file leaves out, and trust the size that it declares.
        sheet = self.sheets[title]
        book = sheet.parent
        formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        with sheet._get_source() as source:
            parser = WorkSheetParser(source, sheet._shared_strings, data_only=True, epoch=book.epoch, **formats)
            for line, cells in parser.parse():
                parser.row_dimensions.clear()  # It would keep the height and style of every row.
                filled = (cell for cell in cells if cell["value"] is not None and cell["column"] <= self._columns)
                texts = {cell["column"]: self._text(ReadOnlyCell(sheet, **cell)) for cell in filled}
                if width := max((column for column, text in texts.items() if text.strip()), default=0):
                    self._count(4 * width)  # An empty cell between two others takes memory too.
                    yield line, [texts.get(column, "") for column in range(1, width + 1)]

    def _text(self, cell: Any) -> str:
        self._count(len(text := _as_csv_text(cell)))
        return text

    def _count(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MOST_CHARACTERS:
            raise Refused(f"The workbook's cells hold more than {MOST_CHARACTERS:,} characters.", "Split it.")


class CountedZip(zipfile.ZipFile):
    """An archive that lets no part be opened until that part is known to be within the limits."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        if sum(part.file_size for part in self.infolist()) > MOST_UNZIPPED:
            raise Refused(
                f"The workbook unpacks to more than {MOST_UNZIPPED // 10**6} MB.", "Split it, or save as CSV."
            )
        if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in self.infolist()):
            raise zipfile.BadZipFile  # Python unpacks the other methods without a bound.
        self._counter = ElementCounter()
        self._opened: Counter[str] = Counter()

    def open(self, name: Any, *args: Any, **kwargs: Any) -> IO[bytes]:
        self._opened[name] += 1
        if self._opened[name] == 1:
            with super().open(name) as part:
                self._counter.count(part)
        elif self._opened[name] > 3:  # A sheet is read for its size, its header and its rows. More are its aliases.
            raise zipfile.BadZipFile
        return super().open(name, *args, **kwargs)


class ElementCounter:
    """A count of the elements in a workbook's parts, which raises Refused as soon as there are too many."""

    def __init__(self) -> None:
        self.seen = dict.fromkeys(MOST_ELEMENTS, 0)
        self.formatting = self.in_row = self.in_cell = self.unbroken = 0

    def count(self, part: IO[bytes]) -> None:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._element
        parser.StartDoctypeDeclHandler = _refuse_entities
        parser.StartNamespaceDeclHandler = _refuse_long_namespace
        while chunk := part.read(CHUNK):
            self.unbroken += len(chunk)
            if self.unbroken > LONGEST_ELEMENT:
                raise Refused(f"The workbook has a cell of more than {LONGEST_ELEMENT:,} bytes.", "Shorten it.")
            parser.Parse(chunk)

    def _element(self, name: str, attributes: dict[str, str]) -> None:
        self.unbroken = 0
        name = name.rpartition(" ")[2]
        if name in MOST_ELEMENTS and len(attributes) < 20:
            self.seen[name] += 1
            self.in_cell = 0
            self.in_row = self.in_row + 1 if name == "c" else 0
            if self.in_row > SHEET_COLUMNS:
                raise Refused(f"The workbook has a row of more than {SHEET_COLUMNS:,} cells.", SAVE_AS_CSV)
            if self.seen[name] > MOST_ELEMENTS[name]:
                what = {"row": "rows", "c": "cells", "si": "different texts"}[name]
                raise Refused(
                    f"The workbook has more than {MOST_ELEMENTS[name]:,} {what}, empty ones included.", SAVE_AS_CSV
                )
        elif name in IN_A_CELL and self.in_cell < 3:
            self.in_cell += 1
        else:
            # One attribute can list thousands of ranges, of which each becomes an object.
            self.formatting += 1 + len(attributes) // 20 + attributes.get("sqref", "").count(" ")
            if self.formatting > MOST_FORMATTING or len(attributes.get("formatCode", "")) > LONGEST_FORMAT:
                raise Refused("The workbook has too many styles, links or other formatting to read.", SAVE_AS_CSV)


def _refuse_entities(*declaration: Any) -> None:
    raise expat.ExpatError("No spreadsheet writes a document type, and its entities could expand without end.")


def _refuse_long_namespace(prefix: str | None, address: str | None) -> None:
    if len(address or "") > 200:
        raise expat.ExpatError("A namespace's address is copied into the name of every element.")


def _as_csv_text(cell: Any) -> str:
    """Return the cell's value as a CSV file would have it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, int | float) and value == int(value) and abs(value) < 10**15:  # A sheet keeps 15 digits.
        return str(int(value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return storable(str(value).replace("_x000D_", "").replace("\r\n", "\n"))
