"""Throughput against pool size, a panel for each load, with where the adaptive pool ended up."""
import math

from .chart import picture, text
from .sizing import LIMIT, LOADS, SIZES, Findings

PANEL_WIDTH = 300
MARGIN = 52
PLOT_WIDTH = PANEL_WIDTH - MARGIN - 16
PLOT_HEIGHT = 200
TOP = 76
BOTTOM = TOP + PLOT_HEIGHT
FIXED_COLOUR = "#3b7dbd"
ADAPTIVE_COLOUR = "#c9793a"
TITLE = "Transactions per second, by pool size"


def grid_step(most: float) -> float:
    """A round number that divides the range into at most five."""
    power = 10.0 ** math.floor(math.log10(most / 5))
    return next(step for factor in (1, 2, 5, 10) if (step := factor * power) * 5 >= most)


def dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{FIXED_COLOUR}"/>'


def diamond(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 6:.1f}l6 6-6 6-6-6z" fill="{ADAPTIVE_COLOUR}" stroke="#fff"/>'


def panel(findings: Findings, load: str, left: float) -> list[str]:
    curve = findings.curve(load)
    settled = [(stage.sizes[-1], stage.settled_rate) for stage in findings.stages(load)]
    most = max([*curve.values(), *(rate for _, rate in settled)])
    step = grid_step(most)
    steps = math.ceil(most / step)

    def place(size: int, rate: float) -> tuple[float, float]:
        return left + PLOT_WIDTH * math.log(size, LIMIT), BOTTOM - PLOT_HEIGHT * rate / (steps * step)

    shapes = [f'<g font-weight="bold">{text(left + PLOT_WIDTH / 2, TOP - 16, "middle", load)}</g>']
    for rate in (number * step for number in range(steps + 1)):
        _, y = place(1, rate)
        shapes += [f'<path d="M{left} {y:.1f}h{PLOT_WIDTH}" stroke="{"#ddd" if rate else "#222"}"/>',
                   text(left - 8, y + 4, "end", f"{rate / 1000:g}k" if rate else "0")]
    # The last but one would run into the last.
    shapes += [text(place(size, 0)[0], BOTTOM + 18, "middle", str(size))
               for size in SIZES if size != SIZES[-2]]
    points = [place(size, rate) for size, rate in curve.items()]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return [*shapes, f'<polyline points="{line}" fill="none" stroke="{FIXED_COLOUR}" stroke-width="2"/>',
            *(dot(*point) for point in points), *(diamond(*place(*each)) for each in settled)]


def svg(findings: Findings) -> str:
    width, legend = PANEL_WIDTH * len(LOADS), BOTTOM + 48
    shapes = [shape for number, load in enumerate(LOADS)
              for shape in panel(findings, load, number * PANEL_WIDTH + MARGIN)]
    shapes += [dot(width / 2 - 190, legend - 4), text(width / 2 - 180, legend, "start", "fixed size"),
               diamond(width / 2 - 70, legend - 4),
               text(width / 2 - 58, legend, "start", f"adaptive with a limit of {LIMIT}, one mark a run")]
    return picture(TITLE, width, legend + 16, shapes)
