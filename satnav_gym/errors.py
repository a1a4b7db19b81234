"""The errors that bad input raises. Each says what was wrong and where."""

from gymnasium.error import ResetNeeded


class SatNavError(Exception):
    """The base of every error that names a mistake in the caller's input."""


class ConfigError(SatNavError, ValueError):
    """A config cannot be read, or holds a wrong key or value."""


class EpisodeError(SatNavError, ValueError):
    """An episode file is malformed, or an episode cannot be found or flown."""


class SceneError(SatNavError, OSError):
    """A scene's file cannot be read as georeferenced imagery."""


class MissingFileError(SatNavError, FileNotFoundError):
    """A config, an episode file or a scene is not where it should be."""


class NotNavigableError(SatNavError, ValueError):
    """The camera's footprint would leave the imagery at this position."""


class ActionError(SatNavError, ValueError):
    """An action is unknown or not allowed."""


class LifecycleError(SatNavError, ResetNeeded, RuntimeError):
    """A call came at the wrong time: before a reset, after the end of an episode, or after closing."""


class MissingExtraError(SatNavError, ImportError):
    """A feature needs a package that the base install leaves out."""


class FetchError(SatNavError, RuntimeError):
    """Imagery cannot be downloaded. Unless `is_final` is set, the download's other scenes may still succeed."""

    def __init__(self, message: str, is_final: bool = True) -> None:
        super().__init__(message)
        self.is_final = is_final


class OutputError(SatNavError, RuntimeError):
    """An output folder is in use, belongs to another run, or does not hold what it should."""


class PluginError(SatNavError, RuntimeError):
    """A measure, sensor or reward plug-in raised an error, or returned a wrong value."""


class ResultError(OutputError):
    """A folder of results cannot be read, or cannot take this run."""


class EpisodeSelectionError(ConfigError, EpisodeError):
    """The offset, limit, rank or world size is impossible, or two episodes have the same key."""


class ExpertError(SatNavError):
    """The expert cannot finish an episode."""


class EvaluationError(SatNavError, RuntimeError):
    """Episodes ended in errors, and the run was told to fail on that."""


class PolicyUnavailableError(SatNavError, RuntimeError):
    """A policy cannot act in any episode, as when its server is down. The run stops, and can be resumed."""


class PolicyProcessError(SatNavError, RuntimeError):
    """The process of a `policy=process` adapter ended, or passed its timeout."""


class RequestError(SatNavError, RuntimeError):
    """A model's server works, but does not answer one request. That episode gets an error."""


class OutOfMemoryError(SatNavError, MemoryError):
    """The system refused an allocation. The message names the setting that needs less."""


class WorkerError(SatNavError, RuntimeError):
    """A worker process died."""
