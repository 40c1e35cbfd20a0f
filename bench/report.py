"""Tabulates and charts `voxdnn bench --json` against the peer's times and the roofline floor.

The tables go to standard output, with any figure that misses targets.tsv marked. With `--docs`, the
summary also replaces what lies between two lines `<!-- layers -->` of that folder's performance.md,
and its layers.md and layers.svg are written anew.
"""

import argparse
import json
import math
import statistics
from pathlib import Path

from common import HERE, markdown, read_table

MARK = "<!-- layers -->\n"
PREFACE = """# Each layer's time on a GPU

`scripts/benchmark` writes this page. [Performance](performance.md) gives the hardware, the method
and the means. A ratio is the peer's time over ours.

![Each layer's time over its floor, ours and the peer's](layers.svg)
"""
PASSES = {"fwd": "forward", "bwd_data": "data gradient", "bwd_filter": "filter gradient"}
LEAST_US = 4  # No launch is timed below this, whatever its floor.


def setting_of(row):
    return row["dtype"], row["pass"], row["layout"]


def read_results(paths):
    """By setting, then by layer. A later line replaces an earlier one."""
    results = {}
    for path in paths:
        for row in map(json.loads, path.read_text().splitlines()):
            results.setdefault(setting_of(row), {})[row["layer"]] = row
    return results


def beside_peer(results, peer):
    """The peer's rows by setting, each with our figures if it ran."""
    joined = {}
    for row in peer:
        if setting_of(row) in results:
            row = row | results[setting_of(row)].get(row["layer"], {})
            row["peer_us"], row["floor_us"] = float(row["peer_us"]), float(row["floor_us"])
            if "us" in row:
                row["ratio"] = row["peer_us"] / row["us"]
            joined.setdefault(setting_of(row), []).append(row)
    return dict(sorted(joined.items(), key=lambda item: item[0][0]))


def by_pass(joined):
    """The layouts of each type and pass."""
    groups = {}
    for (dtype, which, layout), rows in joined.items():
        groups.setdefault(f"{dtype} {PASSES[which]}", {})[layout.upper()] = rows
    return groups


def mean_cell(rows, target):
    ratios = [row["ratio"] for row in rows if "ratio" in row]
    if not ratios:
        return "not run"
    mean = statistics.geometric_mean(ratios)
    cell = f"{mean:.2f}" if mean >= target else f"*{mean:.2f}* ({target:g})"
    return cell if len(ratios) == len(rows) else f"{cell}, {len(ratios)} of {len(rows)} layers"


def summary(joined, targets):
    families = [*dict.fromkeys(row["family"] for rows in joined.values() for row in rows)]
    lines = []
    for (dtype, which, layout), rows in joined.items():
        target = targets.get((dtype, which, layout), {})
        means = [
            mean_cell([r for r in rows if name in (r["family"], "all")], float(target.get(name, 0)))
            for name in ("all", *families)
        ]
        ratios = [row["ratio"] for row in rows if "ratio" in row]
        worst = [f"{min(ratios):.2f}", sum(ratio < 0.9 for ratio in ratios)]
        lines.append([f"{dtype} {layout.upper()} {PASSES[which]}", *means, *worst])
    legend = " A figure in italics misses the target in brackets." if targets else ""
    table = markdown(["", "all", *families, "worst layer", "below 0.9"], lines)
    return f"The peer's time over ours, as a geometric mean.{legend}\n\n{table}"


def f16_against_bf16(results):
    lines = []
    for (dtype, which, layout), rows in results.items():
        base = results.get(("bf16", which, layout), {})
        ratios = [row["us"] / base[name]["us"] for name, row in rows.items() if name in base]
        if dtype == "f16" and ratios:
            figures = (f"{f(ratios):.2f}" for f in (statistics.geometric_mean, max))
            lines.append([f"{layout.upper()} {PASSES[which]}", *figures])
    return markdown(["Our f16 time over bf16", "mean", "worst layer"], lines) if lines else ""


def layer_cells(row):
    if "us" not in row:
        return ["not run", f"{row['peer_us']:.0f}", "", ""]
    algorithm = row["algo"].split("/")[0].split("[")[0]
    return [f"{row['us']:.0f}", f"{row['peer_us']:.0f}", f"{row['ratio']:.2f}", algorithm]


def layer_table(title, layouts):
    header = ["layer", "floor, µs"]
    for layout in layouts:
        header += [f"{layout}, µs", "peer, µs", "ratio", "algorithm"]
    lines = [
        [rows[0]["layer"], f"{rows[0]['floor_us']:.0f}", *(c for r in rows for c in layer_cells(r))]
        for rows in zip(*layouts.values(), strict=True)
    ]
    return f"## {title}\n\n{markdown(header, lines)}"


def draw_panel(axes, title, layouts):
    for layout, rows in layouts.items():
        marker, shift = ("o", -0.15) if layout == "NDHWC" else ("s", 0.15)
        for key, who, colour in (("peer_us", "PyTorch", "#d55e00"), ("us", "voxdnn", "#0072b2")):
            times = [row.get(key, math.nan) / max(row["floor_us"], LEAST_US) for row in rows]
            places = [place + shift for place in range(len(rows))]
            fill = colour if layout == "NDHWC" else "none"
            style = {"color": colour, "mfc": fill, "ms": 4, "label": f"{who}, {layout}"}
            axes.plot(times, places, marker, **style)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(title=title, xscale="log", xlabel="time over the floor", ylim=(len(rows), -1))
    axes.set_yticks(range(len(rows)), [row["layer"] for row in rows], fontsize=7)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.9")


def draw(groups, path):
    from matplotlib import pyplot  # The tables alone need only the standard library.

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "voxdnn"}
    columns = min(len(groups), 3)
    lines = math.ceil(len(groups) / columns)
    size = (1.5 + 3.5 * columns, 7 * lines)
    figure, grid = pyplot.subplots(
        lines, columns, figsize=size, sharex=True, sharey=True, squeeze=False, layout="constrained"
    )
    for axes, group in zip(grid.flat, groups.items(), strict=False):
        draw_panel(axes, *group)
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, metadata={"Date": None})


def paragraphs(*parts):
    return "\n".join(filter(None, parts))


def write_docs(folder, means, groups):
    page = folder / "performance.md"
    if page.read_text().count(MARK) != 2:
        raise SystemExit(f"{page} needs two lines {MARK.strip()}")
    before, _, after = page.read_text().split(MARK)
    page.write_text(MARK.join([before, f"\n{means}\n", after]))
    tables = (layer_table(*group) for group in groups.items())
    (folder / "layers.md").write_text(paragraphs(PREFACE, *tables))
    draw(groups, folder / "layers.svg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--peer", nargs="+", default=[HERE / "peer_h100.tsv"], help="from peer.py")
    parser.add_argument("--docs", type=Path, help="the manual's folder")
    parser.add_argument("--summary", action="store_true", help="print no tables of layers")
    arguments = parser.parse_args()
    results = read_results(arguments.results)
    joined = beside_peer(results, [row for path in arguments.peer for row in read_table(path)])
    if not joined:
        parser.error("the peer has no times for these results")
    targets = {setting_of(row): row for row in read_table(HERE / "targets.tsv")}
    groups = by_pass(joined)
    f16 = f16_against_bf16(results)
    tables = [] if arguments.summary else [layer_table(*group) for group in groups.items()]
    print(paragraphs(summary(joined, targets), f16, *tables))
    if arguments.docs:
        write_docs(arguments.docs, paragraphs(summary(joined, {}), f16), groups)


if __name__ == "__main__":
    main()
