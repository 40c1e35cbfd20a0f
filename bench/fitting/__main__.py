"""Times the GPU algorithms, and fits the constants of their cost models to the timings.

collect   on a GPU: verifies and times the candidates of drawn problems, and adds them to the file
judge     anywhere: the picks' times over the best stored ones
refit     anywhere: fits the constants, judges them, and rewrites each family's fitted.c
sway      anywhere: how many picks each constant can change
"""

import argparse
import statistics
from pathlib import Path

from common import HERE, markdown

from . import timings
from .model import Model


def judge(ratios_by_title):
    lines = []
    for title, ratios in ratios_by_title.items():
        good, worst = sum(ratio <= 1.1 for ratio in ratios.values()), max(ratios, key=ratios.get)
        mean = statistics.geometric_mean(ratios.values())
        share = f"{good} of {len(ratios)} ({good / len(ratios):.0%})"
        lines.append([title, f"{mean:.3f}", share, f"{ratios[worst]:.2f}", worst])
    print(markdown(["Pick over best", "mean", "within 10%", "worst", "on"], lines))


def main():
    parser = argparse.ArgumentParser(
        "bench/fit", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("verb", choices=("collect", "judge", "refit", "sway"))
    parser.add_argument("file", type=Path, nargs="?", default=HERE / "timings_sm_90.tsv")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--problems", type=int, nargs=2, default=(0, 1000), metavar=("FROM", "TO"))
    parser.add_argument("--seconds", type=float, default=600, help="after which collecting stops")
    options = parser.parse_args()
    if options.verb == "collect":
        numbers = range(*options.problems)
        judge(
            {
                "collected": dict(
                    timings.collect(options.device, options.file, numbers, options.seconds)
                )
            }
        )
        return
    if not options.file.exists():
        parser.error(f"{options.file} is missing: collect the timings first")
    model = Model(*timings.read(options.file))
    if options.verb == "sway":
        print(markdown(["Constant", "picks"], sorted(model.sway().items(), key=lambda row: row[1])))
        return
    if options.verb == "refit":
        judge({"before, left out": model.ratios(held_out=True)})
        model.fit()
        for constants in model.device.constants:
            constants.save(model.device.info.sm)
    judge({"fitted on": model.ratios(held_out=False), "left out": model.ratios(held_out=True)})


if __name__ == "__main__":
    main()
