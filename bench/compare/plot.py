"""Draws the fastest MPI's time divided by Troupe's as an SVG bar chart, with a panel for each operation."""

import math

WIDTH, HEIGHT, LEFT, TOP, GAP = 160, 200, 44, 52, 14
TICKS = [0.25, 0.5, 1, 2, 4]

Ratios = dict[str, dict[int, float]]


def size_name(size: int) -> str:
    for unit, step in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size % step == 0:
            return f"{size // step} {unit}"
    return f"{size} B"


def height_of(ratio: float) -> float:
    shown = min(max(ratio, TICKS[0]), TICKS[-1])
    return TOP + HEIGHT * math.log(TICKS[-1] / shown) / math.log(TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, attributes: str = 'text-anchor="middle"') -> str:
    return f'<text transform="translate({x:.1f} {y:.1f})" {attributes}>{words}</text>'


def panel(left: float, operation: str, ratios: dict[int, float]) -> list[str]:
    shapes = [text(left + WIDTH / 2, TOP - 8, operation)]
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        shapes.append(f'<path d="M{left} {height_of(tick):.1f}h{WIDTH}" stroke="{colour}"/>')
    pitch = WIDTH / len(ratios)
    for index, (size, ratio) in enumerate(ratios.items()):
        x, end, leads = left + (index + 0.5) * pitch, height_of(ratio), ratio >= 1
        stroke = f'stroke="{"#2a6fb0" if leads else "#d0642a"}" stroke-width="{pitch * 0.7:.1f}"'
        shapes.append(f'<path d="M{x:.1f} {height_of(1):.1f}V{end:.1f}" {stroke}/>')
        shapes.append(text(x, end - 3 if leads else end + 11, f"{ratio:.1f}"))
        slanted = f'transform="rotate(-45 {x:.1f} {TOP + HEIGHT + 12})"'
        label = text(x, TOP + HEIGHT + 12, size_name(size), 'text-anchor="end"')
        shapes.append(f"<g {slanted}>{label}</g>")
    return shapes


def svg(ratios: Ratios) -> str:
    size = f'width="{LEFT + len(ratios) * (WIDTH + GAP)}" height="{TOP + HEIGHT + 52}"'
    shapes = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">']
    shapes.append(f'<rect {size} fill="white"/>')
    shapes.append(text(LEFT, 18, "Fastest peer over Troupe", 'font-size="13"'))
    shapes += [text(LEFT - 6, height_of(tick) + 4, f"{tick}", 'text-anchor="end"') for tick in TICKS]
    for index, (operation, by_size) in enumerate(ratios.items()):
        shapes += panel(LEFT + index * (WIDTH + GAP), operation, by_size)
    return "\n".join([*shapes, "</svg>\n"])
