"""An adapter that does almost nothing. It imports nothing, so that any environment can run it."""

from types import SimpleNamespace


class TurningAdapter:
    def reset(self, context):
        self.context = context

    def act(self, observation):
        info = {"corner": int(observation["rgb"][-1, -1, 0]), "heading": self.context.agent_state.rotation}
        return SimpleNamespace(action="TURN_LEFT", info=info)

    def close(self):
        pass
