"""Figures in the report's style. Text given to these functions is escaped here; in a trace of your own, use `plain`."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

NEUTRAL = "#8a929c"  # for what is unknown, or only a reference

# Six of Okabe and Ito's colours and two of Paul Tol's, both chosen for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down")
_AXIS = {"gridcolor": "#e9ecef", "linecolor": "#c9ced4", "zeroline": False, "automargin": True}
_MAX_LABEL_CHARS = 24
_MAX_NAMED_BARS = 40


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def symbol(index: int) -> str:
    """A marker shape. Paired with `colour`, it tells 40 series apart."""
    return _SYMBOLS[index % len(_SYMBOLS)]


def plain(text: str, max_chars: int = 60) -> str:
    """Text for a plotly label, which would otherwise obey tags and links in it. Long text loses its middle."""
    if len(text) > max_chars:
        kept = (max_chars - 1) // 2
        text = f"{text[:kept]}…{text[-kept:]}"
    return html.escape(text, quote=False)


def figure(traces: Sequence[dict], x: str = "", y: str = "", height: int = 280, **layout: Any) -> dict:
    """Traces under the axis titles `x` and `y`. Other keywords are plotly's, and are laid over the style."""
    style: dict[str, Any] = {
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39424e"},
        "colorway": list(_COLOURS),
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "xaxis": _AXIS | {"title": {"text": plain(x), "standoff": 8}},
        "yaxis": _AXIS | {"title": {"text": plain(y), "standoff": 8}},
    }
    for key, value in layout.items():
        style[key] = style.get(key, {}) | value if isinstance(value, dict) else value
    return {"data": list(traces), "layout": style}


def bars(names: Sequence[str], series: Mapping[str, Sequence[float]], y: str = "") -> dict:
    """A figure with a group of bars for each name, and in it a bar for each series."""
    # Bars stand at numbers: plotly would merge names that shorten alike, and read others as numbers or dates.
    places = list(range(len(names)))
    traces = [
        {
            "type": "bar",
            "name": plain(title),
            "x": places,
            "y": list(values),
            "hovertext": [plain(name) for name in names],
            "hovertemplate": "%{hovertext}<br>%{fullData.name}: %{y:.3~r}<extra></extra>",
        }
        for title, values in series.items()
    ]
    named = places if len(names) <= _MAX_NAMED_BARS else []
    ticks = {"tickvals": named, "ticktext": [plain(names[i], _MAX_LABEL_CHARS) for i in named], "tickmode": "array"}
    xaxis = ticks | {"showgrid": False, "tickfont": {"size": 12 if len(names) <= 12 else 9}}
    return figure(traces, y=y, xaxis=xaxis, yaxis={"rangemode": "tozero"}, bargap=0.25 if named else 0)


def line(name: str, times_s: np.ndarray, values: np.ndarray, max_points: int = 200, **style: Any) -> dict:
    """A trace of finite readings at ascending Unix times. Thinning keeps the peaks, and a long gap breaks the line."""
    kept = np.arange(len(values))
    if len(values) > max_points:
        runs = np.array_split(kept, max_points // 2 - 1)
        peaks = [run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)]
        kept = np.unique([0, *peaks, len(values) - 1])
    # As text, because plotly shows a number in the reader's time zone.
    x: list[str] = np.datetime_as_string(times_s[kept].astype("datetime64[s]")).tolist()
    y: list[float | None] = [float(f"{value:.7g}") for value in values[kept]]
    if len(values) > 2:
        steps_s = np.diff(times_s)
        gaps = np.flatnonzero(steps_s > max(10 * np.median(steps_s), np.ptp(times_s) / 20))
        for place in np.unique(np.searchsorted(kept, gaps, side="right"))[::-1]:
            x.insert(place, x[place - 1])
            y.insert(place, None)
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plain(name),
        "x": x,
        "y": y,
        "line": {"width": 1.3} | style,
        "hovertemplate": "%{fullData.name}<br>%{x|%Y-%m-%dT%H:%M:%SZ}<br>%{y}<extra></extra>",
    }
