"""The pools of episodes over the user's scenes, or over new towns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from random import Random

import numpy as np
import shapely

from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import ConfigError
from satnav_gym.worlds import output
from satnav_gym.worlds.dataset_folder import SCENES, new_file
from satnav_gym.worlds.expert_check import ExpertCheck
from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.grounding.blank import BlankGround
from satnav_gym.worlds.grounding.grounded_map import ground
from satnav_gym.worlds.grounding.picture import Picture
from satnav_gym.worlds.held_out import UNSEEN_SHARE, HeldOut, divisions, outside
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.maps.selection import read_map
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.scene_limits import measure_limits, plane_of
from satnav_gym.worlds.splits import EpisodePool
from satnav_gym.worlds.town.layout import lay_out_town
from satnav_gym.worlds.town.painting import paint

TOWN_SIDE_PX = 3072
TRIAL_GROUPS, ENOUGH_GOALS = 30, 4  # for judging a region
SEEN_VARIETY = 0.6


@dataclass
class Sources:
    """The pools of the seen splits and of `val_unseen`, and what there is to tell the user about them."""

    check: ExpertCheck
    families: Sequence[str]
    altitude_m: float
    seed: int
    seen: list[EpisodePool] = field(default_factory=list)
    unseen: list[EpisodePool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    held_out: shapely.Geometry | None = None  # in degrees

    def add_towns(self, folder: Path, count: int, held_out: HeldOut) -> None:
        """Draw new towns into a dataset's folder."""
        for index in range(count):
            town_seed = Random(f"{self.seed} town {index}").getrandbits(32)
            # Side by side in the open Atlantic, where no real town is.
            row, column = divmod(index, 100)
            town = lay_out_town(f"Town-{self.seed}-{index + 1}", -20 - column / 50, 47 - row / 50, town_seed)
            with new_file(folder, f"{SCENES}/{town.name}.tif") as path:
                output.write_scene(path, paint(town, TOWN_SIDE_PX, town_seed), town.plane)
            limits = measure_limits(town, self.check.simulator, self.check.config, self.altitude_m, is_real_map=False)
            pool = EpisodePool(replace(town, houses=(), trees=()), limits, self.check, town_seed, self.families)
            (self.seen if index < _seen_count(count, held_out) else self.unseen).append(pool)

    def add_scenes(self, names: list[str], maps: list[Path], use_names: bool, held_out: HeldOut) -> None:
        """Add the user's scenes. The last fifth of them, or a region of the only one, is held out."""
        seen_names = names[: _seen_count(len(names), held_out)]
        seen_boxes = [self.check.simulator.scene(bare_scene_id(name)).placement.bounds_merc for name in seen_names]
        for index, name in enumerate(names):
            feature_map, limits = self._survey(name, maps, use_names)
            if len(names) == 1:
                self._add_regions(feature_map, limits, held_out)
            elif name in seen_names:
                self.seen.append(self._pool(feature_map, limits, None, index))
            else:
                region = outside(feature_map.plane, seen_boxes, limits)
                if not self._variety(feature_map, limits, region):
                    raise ConfigError(
                        f"scene {name} is held out for val_unseen, but has no route on ground that the other scenes "
                        "do not show; list a scene of another place last, or set held_out=none"
                    )
                self.unseen.append(self._pool(feature_map, limits, region, index))
                self.notes.append(f"Scene {name} is held out for val_unseen")

    def _survey(self, name: str, maps: list[Path], use_names: bool) -> tuple[FeatureMap, Limits]:
        """What a scene shows of the maps, and the limits on routes over it."""
        scene = self.check.simulator.scene(bare_scene_id(name))
        feature_map = FeatureMap(name, plane_of(scene.grid))
        limits = measure_limits(feature_map, self.check.simulator, self.check.config, self.altitude_m, is_real_map=True)
        picture, structures = Picture(scene, feature_map.plane, limits.reach_m), []
        if maps:
            report = MapReport()
            mapped = read_map(maps, name, feature_map.plane, use_names, report)
            feature_map, structures = ground(mapped, picture, report), [each.outline for each in mapped.landmarks]
            if not (feature_map.ways or feature_map.areas or feature_map.landmarks):
                raise ConfigError(
                    f"{', '.join(map(str, maps))}: no feature on scene {name} is usable: routes need roads "
                    "(highway=*), waterways (waterway=*), areas (such as natural=water) or buildings, "
                    "that show in the imagery. " + ". ".join(report.lines())
                )
            self.notes += [f"The map of scene {name}:", *(f"  {line}" for line in report.lines())]
        blank = BlankGround(picture, structures, limits.half_extent_m)
        picture.tile.cache_clear()  # a dataset may have many scenes
        return feature_map, replace(limits, shows_blank=blank.shows_from)

    def _add_regions(self, feature_map: FeatureMap, limits: Limits, held_out: HeldOut) -> None:
        regions, best, whole = None, 0, cache(lambda: self._variety(feature_map, limits, None))
        for division in divisions(held_out, feature_map, limits):
            seen, unseen = (self._variety(feature_map, limits, part) for part in (division.seen, division.unseen))
            # Unless the user chose the region, training must keep most of what the scene has to offer.
            is_fair = held_out != "auto" or seen >= max(unseen, SEEN_VARIETY * whole())
            if is_fair and min(seen, unseen) > best:
                regions, best = division, min(seen, unseen)
            if best >= ENOUGH_GOALS * len(self.families):
                break
        if regions:
            self.seen.append(self._pool(feature_map, limits, regions.seen, 0))
            self.unseen.append(self._pool(feature_map, limits, regions.unseen, 1))
            to_degrees = feature_map.plane.to_lon_lat
            self.held_out = shapely.Polygon([to_degrees(*corner) for corner in regions.held_out.exterior.coords])
            bounds = ", ".join(f"{degrees:.6f}" for degrees in self.held_out.bounds)
            self.notes.append(f"Held out for val_unseen, as [west, south, east, north]: [{bounds}]")
        elif held_out in ("auto", "none"):
            self.seen.append(self._pool(feature_map, limits, None, 0))
            if held_out == "auto":
                self.notes.append(
                    "There is no val_unseen: no region can be held out that leaves both parts enough routes"
                )
        else:
            raise ConfigError(
                f"held_out={held_out} leaves no route in one of the two parts of scene {feature_map.name}, since "
                f"routes keep over {limits.reach_m:.0f} m from the line between them; choose another region, or none"
            )

    def _pool(self, feature_map: FeatureMap, limits: Limits, region: shapely.Geometry, index: int) -> EpisodePool:
        seed = Random(f"{self.seed} scene {index}").getrandbits(32) if index else self.seed
        return EpisodePool(feature_map, replace(limits, region=region), self.check, seed, self.families)

    def _variety(self, feature_map: FeatureMap, limits: Limits, region: shapely.Geometry) -> int:
        """A score for a region, from a trial: for each family, its goals that are 100 m apart, up to a few.

        Laps count as one goal. A region whose routes all stop on a distance scores 1, and one with no route 0.
        """
        pool, goals = self._pool(feature_map, limits, region, 0), defaultdict(set)
        for episode in chain.from_iterable(islice(pool.groups(), TRIAL_GROUPS)):
            is_lap = episode["trajectory_subtype"] == "loop"
            goals[episode["trajectory_type"]].add(() if is_lap else tuple(np.round(episode["goals"][0]["position"], 3)))
        return sum(min(len(own), ENOUGH_GOALS) for own in goals.values()) or int(any(pool.measured_groups([])))


def _seen_count(count: int, held_out: HeldOut) -> int:
    """
    >>> [_seen_count(count, "auto") for count in (1, 2, 10)]
    [1, 1, 8]
    """
    return count if count == 1 or held_out == "none" else count - max(1, round(count * UNSEEN_SHARE))
