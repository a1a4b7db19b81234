"""First touch at 448 px for each common layout, against the four-stage baseline's first touch of the same file."""

import pyproj
from affine import Affine

from benchmarks import baselines, workload
from benchmarks.harness import Report, in_clean_process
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
    report, (flights, poses) = Report("First touch by layout"), workload.expert_flights(20)
    for name, profile in LAYOUTS.items():
        path = workload.large_scene(name, **profile)
        flown = poses[: sum(len(actions) for _, actions in flights[:3])] if "utm" in name else poses  # a warp is slow
        baseline_s = in_clean_process(baselines.four_stage, path, flown, repeats=1)
        ours_s = in_clean_process(first_touch, flights[:3] if "utm" in name else flights, scene=name)
        report.ratio("plain-strips" if name == "large" else name, ours_s, "four-stage", baseline_s, floor=5)
    report.show()
