"""The task settings that a run stores, so that its actions can be replayed."""

import msgspec

from satnav_gym.config import Config, read_config, schema


class ReplaySettings(msgspec.Struct):
    """What it takes to replay a run's actions. None of it is a path, or names code to run."""

    max_episode_steps: schema.Count
    forward_step_size: float
    turn_angle: float
    rgb_sensor: schema.RgbSensor
    success_distance: schema.RadiusByType
    start: schema.Start = schema.Start()

    @staticmethod
    def of(config: Config, max_steps: int | None = None) -> "ReplaySettings":
        cap, simulator = config.environment.max_episode_steps, config.simulator
        return ReplaySettings(
            max_episode_steps=min(cap, max_steps or cap),
            forward_step_size=simulator.forward_step_size,
            turn_angle=simulator.turn_angle,
            rgb_sensor=simulator.rgb_sensor,
            success_distance=config.task.success_distance,
            start=config.environment.start,
        )

    def applied_to(self, config: Config) -> Config:
        overrides = {
            "ENVIRONMENT.MAX_EPISODE_STEPS": self.max_episode_steps,
            "ENVIRONMENT.START": msgspec.to_builtins(self.start),
            "SIMULATOR.FORWARD_STEP_SIZE": self.forward_step_size,
            "SIMULATOR.TURN_ANGLE": self.turn_angle,
            "SIMULATOR.RGB_SENSOR": msgspec.to_builtins(self.rgb_sensor),
            "TASK.SUCCESS_DISTANCE": self.success_distance,
        }
        return read_config(config, overrides)
