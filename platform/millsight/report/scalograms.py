"""Stored scalograms as the state paper's pictures."""

import base64
import io

import numpy as np
import polars as pl
from PIL import Image

from millsight.report.blocks import Gallery, Section
from millsight.report.wording import label
from millsight.vocabulary import in_order

EXAMPLES = 4
"""How many pictures a page shows of each state."""


def jpegs(rows: pl.DataFrame, *, scales: int) -> list[bytes]:
    """A 227×227 picture of each row's ``log_magnitude``, coloured as the paper's network sees it."""
    import torch  # takes seconds, which the pages without pictures need not wait

    from millsight.state.models.images import coloured, enlarge

    magnitudes = rows["log_magnitude"].to_numpy().astype(np.float32).reshape(len(rows), scales, -1)
    pictures = enlarge(coloured(torch.from_numpy(magnitudes))).mul_(255).round_().byte().permute(0, 2, 3, 1)
    return [_jpeg(Image.fromarray(picture)) for picture in pictures.numpy()]


def section(rows: pl.DataFrame, *, scales: int) -> Section:
    """A few of the rows of each state."""
    gallery = {}
    for state in in_order(rows["state"].unique()):
        if len(own := rows.filter(pl.col("state") == state)):
            spaced = np.unique((np.arange(EXAMPLES) * 2 + 1) * len(own) // (2 * EXAMPLES))
            pictures = jpegs(own[spaced], scales=scales)
            gallery[label(state)] = [f"data:image/jpeg;base64,{base64.b64encode(each).decode()}" for each in pictures]
    lead = (
        "Wavelet transforms of the signal around labelled moments: time runs to the right and frequency upwards. "
        "Each is coloured by itself, from blue for its weakest to red for its strongest."
    )
    return Section("What each state looks like", [lead, Gallery(gallery)] if gallery else [])


def _jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=90)
    return content.getvalue()
