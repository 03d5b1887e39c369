"""A few photos, and tables of them."""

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
