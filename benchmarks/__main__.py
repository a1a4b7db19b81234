import argparse
import importlib

SUITES = (
    "many_scenes",
    "single_env",
    "vector_env",
    "commands",
    "layouts",
    "generation",
    "fetching",
    "decoding",
    "city",
    "viewing",
    "entry_points",
    "process_policy",
    "serving",
)

parser = argparse.ArgumentParser(description="Scratch files go to $SATNAV_BENCH_DIR, or outputs/benchmarks.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; by default all")
for suite in parser.parse_args().suites or SUITES:
    if suite not in SUITES:
        parser.error(f"there is no suite {suite}")
    importlib.import_module(f"benchmarks.{suite}").main()
