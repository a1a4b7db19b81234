"""First touch at 448 px for each common layout, against the four-stage baseline's first touch of the same file."""

import pyproj
from affine import Affine

from benchmarks import baselines, workload
from benchmarks.harness import Report, best_of_three_processes
from benchmarks.single_env import first_touch


def utm():
    """The same ground at the same resolution, with room for the turn of the grid."""
    middle = workload.TRANSFORM @ (workload.WIDTH / 2, workload.HEIGHT / 2)
    x, y = pyproj.Transformer.from_crs(3857, 32631, always_xy=True).transform(*middle)
    pixel_m, width, height = 0.1824, workload.WIDTH + 600, workload.HEIGHT + 600
    transform = Affine(pixel_m, 0, x - pixel_m * width / 2, 0, -pixel_m, y + pixel_m * height / 2)
    return {"crs": "EPSG:32631", "transform": transform, "width": width, "height": height}


JPEG = {"compress": "jpeg", "photometric": "ycbcr"}
LAYOUTS = {
    "large": {},
    "rgba-strips": {"count": 4, "photometric": "rgb", "alpha": "yes"},
    "lzw-strips": {"compress": "lzw"},
    "deflate-strips": {"compress": "deflate"},
    "jpeg-strips": JPEG,
    "plain-tiles": {"tiled": True},
    "lzw-tiles": {"tiled": True, "compress": "lzw"},
    "deflate-tiles": {"tiled": True, "compress": "deflate"},
    "jpeg-tiles": {"tiled": True} | JPEG,
    "utm-strips": utm(),
    "utm-deflate-tiles": {"tiled": True, "compress": "deflate"} | utm(),
}


def main():
    report = Report("First touch by layout")
    for name, profile in LAYOUTS.items():
        path = workload.large_scene(name, **profile)
        # A warp is too slow for more episodes. A compressed strip is decoded once, so its cost shrinks with more.
        for count in (
            (3,) if "crs" in profile else (20, 100) if "compress" in profile and "tiled" not in profile else (20,)
        ):
            flights, poses = workload.expert_flights(count)
            baseline_s = best_of_three_processes(baselines.four_stage, path, poses, repeats=1)
            case = f"{'plain-strips' if name == 'large' else name}, {count} episodes"
            step_s = best_of_three_processes(first_touch, flights, scene=name)
            report.ratio(case, step_s, "four-stage", baseline_s, floor=5)
    report.show()
