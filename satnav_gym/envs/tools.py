"""`SatNavChat-v0` as a tool, for the `environment_factory` of TRL's `GRPOTrainer`."""

from typing import Any

from satnav_gym.chat import ChatSource, read_chat
from satnav_gym.config import ConfigSource
from satnav_gym.envs.chat import SatNavChatEnv
from satnav_gym.errors import ConfigError

_HOW_TO_CALL = "\nGive your actions by calling the `fly` tool. Keep calling it until you have stopped."
_OVER = "The flight is over."


class SatNavTools:
    """One episode for a model that calls tools. Pass `functools.partial(SatNavTools, ...)` to the trainer.

    TRL offers the model every public method other than `reset` and `get_reward`, so this class has no `close`: call
    `env.close()`.

    Args:
        config: The task's config.
        chat: The chat format. Its history is always one running conversation.
        **kwargs: The other arguments of `SatNavChatEnv`.

    Attributes:
        env: The `SatNavChatEnv`.
    """

    def __init__(self, config: ConfigSource = None, chat: ChatSource = None, **kwargs: Any) -> None:
        running = read_chat(chat).as_dict() | {"history": "conversation", "window": 1024}
        self.env = SatNavChatEnv(config, chat=running, **kwargs)
        self._total_reward, self._is_over = 0.0, False

    def reset(self, seed: int | None = None, episode: int | str | None = None, **row: Any) -> list[dict[str, Any]]:
        """Begin the episode that a row of the dataset names.

        Args:
            seed: Draws the episode and its start.
            episode: The index or key of the episode.
            **row: The row's other columns, which are ignored.

        Returns:
            The instruction and the first frame, as blocks that TRL adds to the row's prompt.

        Raises:
            ConfigError: The row has neither column.
        """
        if seed is None and episode is None:
            raise ConfigError("each row needs a `seed` or an `episode` column, so that a group shares its episode")
        self.env.reset(seed=seed or 0, options={"episode": episode})
        self._total_reward, self._is_over = 0.0, False
        blocks = [block for message in self.env.messages() for block in message["content"]]
        return [*blocks, {"type": "text", "text": _HOW_TO_CALL}]

    # The model reads this docstring.
    def fly(self, actions: str) -> list[dict[str, Any]]:
        """Fly the drone, and see its camera afterwards.

        Args:
            actions: The next actions, written as the instructions describe.
        """
        if not self._is_over:
            _, reward, terminated, truncated, _ = self.env.step(str(actions))
            self._total_reward, self._is_over = self._total_reward + reward, terminated or truncated
        return [{"type": "text", "text": _OVER}] if self._is_over else self.env.messages()[-1]["content"]

    def get_reward(self) -> float:
        """The episode's return. Leaving it unfinished costs as much as an unparsed reply, or silence would pay."""
        return self._total_reward - (0.0 if self._is_over else self.env.unparsed_penalty)
