"""An episode's labels as the training examples of a chat model, for rows in memory and in files alike."""

from collections.abc import Iterable
from itertools import pairwise

from satnav_gym.actions import STOP
from satnav_gym.chat import ChatFormat, Prompt, Turn
from satnav_gym.errors import ConfigError
from satnav_gym.trajectories.rollouts import Labels


class EpisodeExamples:
    """The turns of one episode in a chat format, and the examples that they make.

    Where the expert flew, an example is one turn or one running conversation, and all of its replies are learned.
    Where a model flew, an example is one turn. Its last reply is the expert's and is learned, and any earlier replies
    spell what the model did, as in the prompt that the model really had.

    Args:
        chat: The chat format.
        labels: The episode's actions.
        learns_every_reply: The trainer cannot leave earlier replies out of its loss, so they are the expert's too.

    Attributes:
        starts: The step at which each turn begins.
        windows: For each example, the turns whose replies are learned.
    """

    def __init__(self, chat: ChatFormat, labels: Labels, learns_every_reply: bool = False) -> None:
        self._chat, self._labels, self._learns_every_reply = chat, labels, learns_every_reply
        size, end = chat.settings.max_actions, len(labels.taken)
        # A recorded turn is split if it has more actions than this format allows.
        recorded = sorted({0, end, *(start for start in labels.turn_starts or () if 0 < start < end)})
        self.starts = [start for first, last in pairwise(recorded) for start in range(first, last, size)]
        if labels.expert_plans is None or learns_every_reply:
            self.windows = chat.windows(len(self.starts))
        else:
            self.windows = [range(turn, turn + 1) for turn in range(len(self.starts))]
        self._turns: list[Turn] = []

    def expert_actions(self, turn: int) -> list[int]:
        """The actions of the expert's reply at a turn."""
        return self._labels.expert_plan(self.starts[turn], self._chat.settings.max_actions)

    def turns_before(self, turn: int) -> list[Turn]:
        """The turns that led to the state at which `turn` begins."""
        for earlier in range(len(self._turns), turn):
            taken = tuple(self._labels.taken[self.starts[earlier] : self.starts[earlier + 1]])
            spelled = self.expert_actions(earlier) if self._learns_every_reply else taken
            self._turns.append(Turn(self._chat.write(spelled), taken))
        return self._turns[:turn]

    def example(self, instruction: str, window: range) -> Prompt:
        """The messages of one example. They end with the expert's reply."""
        actions = tuple(self.expert_actions(window[-1]))
        return self._chat.example(
            instruction, [*self.turns_before(window[-1]), Turn(self._chat.write(actions), actions)]
        )


def require_plan_length(episodes: Iterable[Labels], chat: ChatFormat, folder: object) -> None:
    """Raise if a DAgger export stores fewer of the expert's next actions than a reply holds."""
    for labels in episodes:
        plan = labels.expert_plans[0] if labels.expert_plans else [STOP]
        # A plan is also short where the expert stops, or where the episode's steps run out.
        if STOP not in plan and len(plan) < min(chat.settings.max_actions, len(labels.taken)):
            raise ConfigError(
                f"{folder} has the expert's next {len(plan)} actions at each state, but chat.max_actions is "
                f"{chat.settings.max_actions}; lower it, or export the run again with this chat format"
            )
