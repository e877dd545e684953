"""The picture that Jupyter shows for a model."""

import base64
import io
from typing import Any

from matplotlib.figure import Figure

from fastpgm.plotting._hierarchies import hierarchy_canvas
from fastpgm.plotting._networks import network_canvas


def picture(model: Any) -> str:
    """Return a PNG in base 64. It stays out of pyplot, which would show it a second time."""
    is_network = hasattr(model, "_outline")
    canvas = network_canvas(model, None) if is_network else hierarchy_canvas(model)
    figure, file = Figure(canvas.inches, layout="constrained"), io.BytesIO()
    canvas.draw(figure.subplots())
    figure.savefig(file, format="png", dpi=90, bbox_inches="tight")
    return base64.b64encode(file.getvalue()).decode()
