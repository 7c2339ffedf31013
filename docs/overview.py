"""Draws overview.png, the README's picture, from the notebooks' stored outputs: `python docs/overview.py`."""

import base64
import io
import json
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).parents[1]
WIDTH, HEADING, MARGIN = 900, 64, 20  # of a panel, in pixels
ROWS = [  # each panel's heading, notebook and cell
    [
        ("Take gradients through a renderer", "15_fit_splats", "5a79149a"),
        ("Tune your own shader", "12_kernel_lab", "lab-28"),
    ],
    [
        ("See what each pass of a sort wrote", "04_radix_sort", "cell-3"),
        ("Find your shader's bugs, by line and thread", "12_kernel_lab", "lab-07"),
    ],
]


def stored_picture(notebook: str, cell_id: str) -> Image.Image:
    cells = json.loads((ROOT / f"notebooks/{notebook}.ipynb").read_bytes())["cells"]
    (outputs,) = (cell["outputs"] for cell in cells if cell["id"] == cell_id)
    (text,) = (one["data"]["image/png"] for one in outputs if "image/png" in one.get("data", {}))
    return Image.open(io.BytesIO(base64.b64decode("".join(text))))


rows = [[(heading, stored_picture(*place)) for heading, *place in row] for row in ROWS]
heights = [HEADING + max(picture.height for _, picture in row) + MARGIN for row in rows]
sheet = Image.new("RGB", (2 * WIDTH + 3 * MARGIN, MARGIN + sum(heights)), "white")
font = ImageFont.truetype(findfont("DejaVu Sans:bold"), 30)
for index, row in enumerate(rows):
    top = MARGIN + sum(heights[:index])
    for column, (heading, picture) in enumerate(row):
        middle = MARGIN + column * (WIDTH + MARGIN) + WIDTH // 2
        ImageDraw.Draw(sheet).text((middle, top + 10), heading, "#222222", font, anchor="ma")
        sheet.paste(picture, (middle - picture.width // 2, top + HEADING))
sheet.save(ROOT / "docs/overview.png", optimize=True)
