"""Turn a saved run into Markdown tables, with a verdict on each target, or into a chart."""

from statistics import geometric_mean, median

from workloads import GPU_MEAN_LIMIT, NEAR_FLOOR, NEAR_PYTORCH, OTHER_CPU_PEERS

RUNS = ("listed", "odd", "huge_pages", "scaling")  # the measurements that a row may hold


def failures(run):
    """List what raised or gave a wrong result, as opposed to being too slow."""
    parts = [(f"{r['label']} {r['size']}, {key}", r.get(key)) for r in run["rows"] for key in RUNS]
    parts += [(key, run.get(key)) for key in ("start-up", "compiles")]
    return [f"{name}: {part['error']}" for name, part in parts if part and "error" in part]


def holds(row, seconds, on_gpu):
    """Tell whether one measurement meets the row's must; None if the peer to beat is absent."""
    ours, must, speed_up = seconds["ours"], row["must"], seconds["PyTorch"] / seconds["ours"]
    if on_gpu:
        if row["small"]:
            return ours <= must * seconds["PyTorch"]
        return speed_up > 1 and ours <= must * seconds["floor"]
    if ours <= NEAR_FLOOR * seconds.get("floor", 0) and speed_up >= NEAR_PYTORCH:
        return True
    if isinstance(must, str):
        return ours < seconds[must] if must in seconds else None
    return speed_up >= must


def _seconds(row, key):
    return row.get(key, {}).get("seconds", {})


def _ratio(seconds, over, under):
    return seconds[over] / seconds[under] if over in seconds and under in seconds else None


def _number(value, unit=""):
    if value is None:
        return ""
    return (f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")) + unit


def _yes(passed):
    return {True: "yes", False: "**no**", None: "not measured"}[passed]


def _verdict(row, on_gpu):
    def of(key):
        if "error" in row[key]:
            return "**failed**"
        return _yes(holds(row, _seconds(row, key), on_gpu) if _seconds(row, key) else None)

    listed = of("listed")
    return listed if "odd" not in row or of("odd") == listed else f"{listed}; odd: {of('odd')}"


def _table(rows):
    """Lay out dicts as a Markdown table, without the columns that are empty."""
    columns = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    lines = [columns, ["---"] * len(columns), *[[row[name] for name in columns] for row in rows]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _speed_row(row, on_gpu):
    listed, odd, huge_pages = (_seconds(row, key) for key in RUNS[:3])
    must, scale = row["must"], 1e6 if on_gpu and row["small"] else 1e3

    def time(name, seconds=listed):
        return _number(seconds[name] * scale if name in seconds else None)

    def times(seconds, over, under):
        return _number(_ratio(seconds, over, under), "x")

    peer = min((name for name in OTHER_CPU_PEERS if name in listed), key=listed.get, default=None)
    if on_gpu:
        target = f"at most {must}x {'PyTorch' if row['small'] else 'floor'}"
    else:
        target = f"beat {must}" if isinstance(must, str) else f"{must}x"
    return {
        "case": row["label"],
        "size": row["size"],
        "ours": time("ours"),
        "reference": time("reference"),
        "PyTorch": time("PyTorch"),
        "PyTorch THP": time("PyTorch", huge_pages),
        "best peer": f"{peer} {time(peer)}" if peer else "",
        "torch.compile": time("torch.compile"),
        "floor": time("floor"),
        "vs PyTorch": times(listed, "PyTorch", "ours"),
        "vs THP": times(huge_pages, "PyTorch", "ours"),
        "vs peer": times(listed, peer, "ours"),
        "vs compile": times(listed, "torch.compile", "ours"),
        "of floor": times(listed, "ours", "floor"),
        "odd: vs PyTorch": times(odd, "PyTorch", "ours"),
        "odd: of floor": times(odd, "ours", "floor"),
        "must": target,
        "holds": _verdict(row, on_gpu),
    }


def _gpu_means(rows):
    for key in ("listed", "odd"):
        cells = [_seconds(row, key) for row in rows if _seconds(row, key)]
        if cells:
            ours, theirs = (
                geometric_mean(_ratio(cell, name, "floor") for cell in cells)
                for name in ("ours", "PyTorch")
            )
            passed = _yes(ours <= GPU_MEAN_LIMIT if len(cells) == len(rows) else None)
            yield (
                f"Geometric mean of {len(cells)} cells at the {key} sizes: {ours:.2f}x the floor "
                f"(at most {GPU_MEAN_LIMIT}x: {passed}), against PyTorch's {theirs:.2f}x. "
                f"Speed-up: {theirs / ours:.2f}x."
            )


def _scaling_row(row):
    seconds, extra = _seconds(row, "scaling"), row["scaling"]["extra_bytes"]
    return {
        "case": row["label"],
        "size": row["size"],
        "peak KiB beyond the results": _number(extra["once"] / 1024),
        "KiB at 10x the batch": _number(extra["tenfold"] / 1024),
        "ms": _number(seconds["once"] * 1e3),
        "ms at 10x the batch": _number(seconds["tenfold"] * 1e3),
        "ratio": _number(_ratio(seconds, "tenfold", "once"), "x"),
    }


def _start_up_rows(run):
    start, compiles, lines = run.get("start-up", {}), run.get("compiles", {}), []
    for cache, limit in ("empty", 3), ("warm", 1.3):
        if cache in start:
            what = f"import and one small call, {cache} cache, over the smallest cached script"
            lines.append((what, start[cache], limit, "x"))
    if compiles.get("slowest"):
        seconds, kernel = compiles["slowest"]
        lines.append((f"slowest compile of a tuned kernel (`{kernel}`)", seconds, 8, " s"))
    if "fifty_windows" in compiles:
        what = "kernels compiled for max 2d k2 to k51, at strides 1 and k"
        lines.append((what, compiles["fifty_windows"], 49, ""))
    return [
        {
            "start-up": what,
            "measured": f"{value:.3g}{unit}",
            "at most": f"{limit}{unit}",
            "holds": _yes(value <= limit),
        }
        for what, value, limit, unit in lines
    ]


def markdown(run):
    rows, on_gpu = run["rows"], run["device"] == "cuda"
    main = [row for row in rows if not (on_gpu and row["small"])]
    small = [_speed_row(row, on_gpu) for row in rows if on_gpu and row["small"]]
    rates = [row["listed"]["bandwidth"] for row in rows if "bandwidth" in row["listed"]]
    legend = 'Median milliseconds. "vs" is our speed-up; "of floor" is our time over the floor.'
    legend += " Sizes are those of the unpooled array."
    if rates:
        legend += f" The floor is the bytes moved, at a copy's {median(rates) / 1e9:.0f} GB/s."
    if on_gpu:
        legend += " Each cell must also beat PyTorch."
    else:
        legend += f" A row also holds within {NEAR_FLOOR}x of the floor at {NEAR_PYTORCH}x PyTorch."
    if any("huge_pages" in row for row in rows):
        legend += " THP is a second process with `THP_MEM_ALLOC_ENABLE=1`, which times us again."
    notes = [note for row in rows for key in RUNS for note in row.get(key, {}).get("notes", ())]
    notes += [f"**Failed**: {failure}" for failure in failures(run)]
    blocks = [
        f"### {'GPU' if on_gpu else 'CPU'}",
        f"{run['machine']}. Command: `{run['command']}`",
        main and legend,
        _table([_speed_row(row, on_gpu) for row in main]),
        *(_gpu_means(main) if on_gpu else ()),
        small and "Microseconds of host time:",
        _table(small),
        _table([_scaling_row(row) for row in rows if _seconds(row, "scaling")]),
        _table(_start_up_rows(run)),
        "\n".join(f"- {note}" for note in dict.fromkeys(notes)),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def chart(runs, path):
    """Draw each row's speed-up over PyTorch, one panel per run."""
    from matplotlib.figure import Figure

    blue, orange = "#0072B2", "#E69F00"  # from Okabe and Ito's colour-blind-safe palette
    panels = [[row for row in run["rows"] if _seconds(row, "listed")] for run in runs]
    height = 1.8 + 0.24 * max(map(len, panels))
    figure = Figure((7.5 * len(runs), height), layout="constrained")
    figure.suptitle("numba-pool's speed-up over PyTorch", fontweight="bold")
    all_axes = figure.subplots(1, len(runs), squeeze=False)[0]
    for run, rows, axes in zip(runs, panels, all_axes, strict=True):
        ratios = [_ratio(_seconds(row, "listed"), "PyTorch", "ours") for row in rows]
        colours = [blue if ratio >= 1 else orange for ratio in ratios]
        axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], 0.7, left=1, color=colours)
        for place, ratio in enumerate(ratios):
            axes.text(max(ratio, 1), place, f" {_number(ratio, 'x')}", va="center", fontsize=9)
        low, high = min([1, *ratios]) / 1.2, max([2, *ratios]) ** 1.2
        ticks = (
            [0.01, 0.1, 1, 10, 100, 1000] if high / low > 50 else [0.1, 0.2, 0.5, 1, 2, 5, 10, 20]
        )
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
        axes.set_yticks(range(len(rows)), [f"{r['label']} ({r['size']})" for r in rows], fontsize=9)
        axes.set(xlim=(low, high), ylim=(len(rows), -1), title=run["machine"].partition(";")[0])
        axes.set_xlabel("PyTorch's time over ours (log scale)")
        axes.axvline(1, color="black", linewidth=1)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
    figure.savefig(path, dpi=110)
