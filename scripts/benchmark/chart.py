"""A bar chart of pgcarpool's throughput relative to PgBouncer's."""
from html import escape

from .runner import Result
from .workloads import Contender, Measure

LABEL_WIDTH = 370
PLOT_WIDTH = 380
WIDTH = LABEL_WIDTH + PLOT_WIDTH + 60
TOP = 48
ROW_HEIGHT = 24
TITLE = "Transactions per second, relative to PgBouncer"


def text(x: float, y: float, anchor: str, content: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(content)}</text>'


def picture(title: str, width: int, height: int, shapes: list[str]) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<g font-size="16" font-weight="bold">{text(width / 2, 28, "middle", title)}</g>',
        *shapes,
        "</svg>\n"])


def svg(results: list[Result]) -> str:
    # At a fixed rate the ratio is 1 by construction.
    bars = [(result.workload.description.replace("`", "").split(";")[0], ratio) for result in results
            if (ratio := result.ratio(Measure.TPS, Contender.PGBOUNCER))
            and not (result.workload.setup.share_of_peak or result.workload.setup.rate)]
    unit = PLOT_WIDTH / max([2.0, *(ratio for _, ratio in bars)])
    bottom = TOP + ROW_HEIGHT * len(bars)
    shapes = []
    for row, (label, ratio) in enumerate(bars):
        y = TOP + row * ROW_HEIGHT
        shapes += [
            text(LABEL_WIDTH - 8, y + 16, "end", label),
            f'<rect x="{LABEL_WIDTH}" y="{y + 3}" width="{ratio * unit:.1f}" height="{ROW_HEIGHT - 6}" '
            f'fill="{"#3b7dbd" if ratio >= 1 else "#c9793a"}"/>',
            text(LABEL_WIDTH + max(ratio, 1) * unit + 6, y + 16, "start", f"{ratio:.2f}×"),
        ]
    level = LABEL_WIDTH + unit
    shapes += [f'<path d="M{level:.1f} {TOP - 4}V{bottom + 4}" stroke="#222" stroke-dasharray="4"/>',
               text(level, bottom + 20, "middle", "PgBouncer")]
    return picture(TITLE, WIDTH, bottom + 32, shapes)
