"""Every setting, with its default and its range. In YAML the same names are upper case."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.errors import ConfigError

DOCUMENTED_MEASURES = ("DISTANCE_TO_GOAL", "SUCCESS", "ORACLE_SUCCESS", "SPL", "PATH_LENGTH")
MEASURE_NAMES = (*DOCUMENTED_MEASURES, "NDTW", "SDTW", "TOP_DOWN_MAP")
TRAJECTORY_TYPES = ("Boundary", "LandmarkSet", "Road")
SUCCESS_DISTANCES_M = {"DEFAULT": 10.0, "Boundary": 10.0, "LandmarkSet": 30.0, "Road": 10.0}
ARRIVAL_RADII_M = {"DEFAULT": 10.0, "LandmarkSet": 3.0}
MIN_ALTITUDE_M = 1.0  # altitude jitter takes no start below this
SAMPLING_KEYS = tuple(
    f"ENVIRONMENT.{key}"
    for key in ("EPISODE_ORDER", "SCENES_AT_ONCE", "STEPS_PER_SCENE_GROUP", "SCENE_ORDER_SEED", "RANK", "WORLD_SIZE")
)
"""These decide only the order in which an env draws its episodes."""

# Upper bounds also keep out infinity and NaN.
Metres = Annotated[float, Meta(gt=0, le=1e6)]
Margin = Annotated[float, Meta(ge=0, le=1e6)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Constant = Annotated[float, Meta(ge=-1e9, le=1e9)]
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Index = Annotated[int, Meta(ge=0)]
PictureSide = Annotated[int, Meta(ge=4, le=4096)]
Name = Annotated[str, Meta(min_length=1)]
RadiusByType = Metres | dict[str, Metres]
Target = dict[str, Any]
"""`_target_`, which names a class, and the keyword arguments of that class."""


class Section(Struct, frozen=True, rename="upper"):
    """A group of settings."""


class Start(Section, frozen=True):
    position_jitter: Margin = 0.0
    heading_jitter: Annotated[float, Meta(ge=0, le=180)] = 0.0
    altitude_jitter: Margin = 0.0
    route_fraction: tuple[Fraction, Fraction] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if self.route_fraction[0] > self.route_fraction[1]:
            raise ConfigError(f"ENVIRONMENT.START.ROUTE_FRACTION is [low, high], not {list(self.route_fraction)}")


class Environment(Section, frozen=True):
    max_episode_steps: Count = 500
    episode_order: Literal["random", "file", "scenes"] = "random"
    scenes_at_once: Count = 4
    steps_per_scene_group: Count = 1000
    scene_order_seed: Index = 0
    rank: Index = 0
    world_size: Count = 1
    start: Start = Start()

    def __post_init__(self) -> None:
        if self.rank >= self.world_size:
            raise ConfigError(f"ENVIRONMENT.RANK is {self.rank}, but must be below WORLD_SIZE, {self.world_size}")


class RgbSensor(Section, frozen=True):
    width: PictureSide = 448
    height: PictureSide = 448
    hfov: Annotated[float, Meta(gt=0, lt=180)] = 90.0


class Simulator(Section, frozen=True):
    type: Name = "satsim"
    """After validation this is "satsim" only if neither `class_path` nor `backend` is set."""
    class_path: Name | None = field(default=None, name="CLASS")
    backend: Target | None = None
    forward_step_size: Annotated[float, Meta(ge=0.01, le=1e6)] = 10.0
    turn_angle: Annotated[float, Meta(gt=0, le=180)] = 15.0
    rgb_sensor: RgbSensor = RgbSensor()
    cache_mb: Annotated[float, Meta(ge=1, le=2**20)] | None = None
    prepared_dir: Name | None = None

    def __post_init__(self) -> None:
        if self.class_path and self.backend:
            raise ConfigError("give either SIMULATOR.CLASS or SIMULATOR.BACKEND, not both")
        if self.type != "satsim" and not (self.class_path or self.backend):
            raise ConfigError(
                f"SIMULATOR.TYPE is {self.type!r}, and only satsim is built in, "
                "so SIMULATOR.CLASS must name the simulator, as in my_package.MySimulator"
            )


class Reward(Section, frozen=True):
    type: Literal["route", "sparse", "goal_distance"] = "route"
    progress_scale: Constant = 0.25
    step_penalty: Constant = 0.01
    success_bonus: Constant | None = None
    progress_window_steps: Annotated[float, Meta(ge=1, le=1e6)] = 3.0


class Expert(Section, frozen=True):
    arrival_radius: RadiusByType = field(default_factory=ARRIVAL_RADII_M.copy)


class TopDownMap(Section, frozen=True):
    map_resolution: Annotated[int, Meta(ge=16, le=8192)] = 1024
    padding_meters: Margin = 50.0
    draw_reference_path: bool = True
    draw_source_and_target: bool = True


class Task(Section, frozen=True):
    type: Literal["VLN"] = "VLN"
    success_distance: RadiusByType = field(default_factory=SUCCESS_DISTANCES_M.copy)
    possible_actions: Annotated[tuple[str, ...], Meta(min_length=1)] = ACTION_NAMES
    measurements: tuple[str, ...] = DOCUMENTED_MEASURES
    instruction_length: Annotated[int, Meta(ge=1, le=2**24)] | None = None
    reward: Reward = Reward()
    expert: Expert = field(default_factory=Expert)
    top_down_map: TopDownMap = TopDownMap()
    plugins: dict[str, Target] = field(default_factory=dict)


class SceneSettings(Section, frozen=True):
    """Where one scene's imagery is, and how it is read. What is None comes from `SCENES_DIR` and from the files."""

    path: Name | None = None
    bands: tuple[Count, ...] | None = None
    nodata: float | Literal["none"] | None = None
    crs: Name | int | None = None


class Dataset(Section, frozen=True):
    type: Literal["SatNav"] = "SatNav"
    split: Name | None = None
    data_path: Name | None = None
    scenes_dir: Name | None = None
    scenes: dict[str, SceneSettings] = field(default_factory=dict)
    content_scenes: tuple[str | int, ...] = ("*",)
    episodes_allowed: tuple[str | int, ...] = ("*",)
    warn_if_bundled: bool = False
    """Set when a config file names no episode file, since its author probably expects some other data."""

    def __hash__(self) -> int:
        return hash((self.split, self.data_path, self.scenes_dir))  # `scenes` is a dict, which has no hash


class Config(Section, frozen=True):
    """A whole config that has been checked. Its attributes are the sections and keys, in lower case."""

    environment: Environment = Environment()
    simulator: Simulator = Simulator()
    task: Task = field(default_factory=Task)
    dataset: Dataset = field(default_factory=Dataset)
    foreign: dict[str, Any] = field(default_factory=dict)
    """Not a section, but the given keys that are not ours, nested as they were. A custom simulator reads them."""


def _letters(name: object) -> str:
    return "".join(filter(str.isalnum, str(name))).lower()


def type_name(trajectory_type: object) -> str:
    """One spelling for each of the benchmark's types.

    >>> type_name("landmark_set "), type_name("Canyon"), type_name(None)
    ('LandmarkSet', 'Canyon', 'unknown')
    """
    known = (name for name in TRAJECTORY_TYPES if _letters(name) == _letters(trajectory_type))
    return next(known, str(trajectory_type or "unknown").strip())


def radius_for(radii_m: RadiusByType, trajectory_type: str | None) -> float:
    """The radius that applies to a type of trajectory, whatever its letter case or spacing."""
    if not isinstance(radii_m, dict):
        return radii_m
    if trajectory_type in radii_m:
        return radii_m[trajectory_type]
    if trajectory_type and trajectory_type not in TRAJECTORY_TYPES:
        for name, radius_m in radii_m.items():
            if _letters(name) == _letters(trajectory_type):
                return radius_m
    return radii_m["DEFAULT"]
