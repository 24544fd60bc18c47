"""The look that all plots share."""

from typing import Any

INK, GREY = "#1d2733", "#8793a1"
BLUE, ORANGE, GREEN, RED, PURPLE = "#1f68b4", "#e07b1a", "#23936b", "#cc3d4e", "#8560b8"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, "#8c6248", "#d468b0", "#17a2b8")

MATPLOTLIB: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8.5,
    "grid.color": "#edf0f3",
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # The browser draws the text, so names in any script show.
    "svg.hashsalt": "petkin",
    "text.color": INK,
    "text.parse_math": False,  # A $ in a name is a dollar sign.
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}
