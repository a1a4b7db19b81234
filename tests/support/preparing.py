"""Preparing the scenes of a test's `World`."""

from satnav_gym.config import read_config
from satnav_gym.imagery.raster import Raster
from satnav_gym.sim import preparation

SIZE = 48  # a 100 m view of 0.5 m pixels, so level 2


def prepare(world, size=SIZE, scenes=("town",), altitudes=(50,), workers=1, full_resolution=None, **keys):
    """Returns how many files were written."""
    episodes = [
        world.episode(scene_id=scene, altitude_m=altitude, episode_id=altitude)
        for scene in scenes
        for altitude in altitudes
    ]
    sides = {f"SIMULATOR.RGB_SENSOR.{side}": size for side in ("WIDTH", "HEIGHT")}
    plan = preparation.make_plan(read_config(world.config(episodes), sides | keys), full_resolution=full_resolution)
    with preparation.locked(plan, print):
        levels = preparation.unfinished_levels(plan, lambda *_: None)
        preparation.write(plan, levels, workers, lambda *_: None)
    assert not plan.errors and not plan.missing
    return len(levels)


def files(world):
    return sorted((world.folder / ".prepared").glob("*.tiles*"))


def record_reads(monkeypatch):
    """A list that gets the name of each method by which a scene's pixels or mask are read."""
    calls = []
    for name in ("read_rgb", "try_read_small_boxes", "has_data_at"):

        def counting(*args, name=name, method=getattr(Raster, name)):  # noqa: B008
            calls.append(name)
            return method(*args)

        monkeypatch.setattr(Raster, name, counting)
    return calls
