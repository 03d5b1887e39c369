"""A few photos, and tables of them."""

import io

import openpyxl
import pandas as pd

from tests.samples import photo

IMAGES = {f"img/{n}.jpg": photo(n) for n in range(3)}
CLEAN = 'id,path,title,price\n00123,img/0.jpg,"Hat, red",9.5\n7,img/1.jpg,Größe,10\nNA,img/2.jpg,=1+1,\n'


def items(place):
    frame = place.items()
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def table(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"id": [f"{n:03d}" for n in range(count)], "path": "img/0.jpg", **columns}).to_csv(
        index=False, sep=";"
    )


def workbook(*sheets):
    """A cell is a value, or a value and its number format. A sheet that starts with "hidden" is."""
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        sheet.sheet_state = "hidden" if rows[0] == ["hidden"] else "visible"
        for y, row in enumerate(rows, 1):
            for x, given in enumerate(row, 1):
                value, style = given if isinstance(given, tuple) else (given, None)
                cell = sheet.cell(y, x, value)
                cell.number_format = style or cell.number_format
                cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(file := io.BytesIO())
    return file.getvalue()
