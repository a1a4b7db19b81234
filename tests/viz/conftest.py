import json
import shutil
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial

import pytest

from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.evaluation import EvaluationConfig, Evaluator, PolicyStep
from satnav_gym.evaluation.analysis import open_runs
from satnav_gym.evaluation.policies.chat import ChatPolicy, Completion
from satnav_gym.viz.viewer.sessions import Sessions
from tests.support.world import ALL_MEASURES

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ACTIONS = {"F": "MOVE_FORWARD", "L": "TURN_LEFT", "R": "TURN_RIGHT", "S": "STOP"}


class Scripted:
    """Takes each episode's actions from a string. Any other letter raises `message`, or the episode's own in it."""

    def __init__(self, scripts, message):
        self.scripts, self.message = scripts, message

    def reset(self, context):
        self.episode_id = context.episode.episode_id
        self.letters = enumerate(self.scripts[self.episode_id])

    def act(self, observation):
        step, letter = next(self.letters)
        if letter not in ACTIONS:
            raise RuntimeError(self.message if isinstance(self.message, str) else self.message[self.episode_id])
        return PolicyStep(ACTIONS[letter], {"thought": f"<b>{step}</b>"})

    def close(self):
        pass


class ScriptedModel(ChatPolicy):
    """A chat model whose replies come from a list for each episode. `prompts` has what it was asked."""

    def __init__(self, replies, chat):
        super().__init__(chat, concurrency=1)
        self.replies, self.prompts = {name: iter(texts) for name, texts in replies.items()}, []

    def encode_frame(self, frame):
        return frame.copy()

    def ask(self, episode):
        while (step := episode.next_step()) is None:
            self.prompts.append(episode.conversation.messages())
            reply = next(self.replies[self.context.episode.episode_id])
            episode.add(Completion(text=reply, latency_s=0.25, prompt_tokens=100, completion_tokens=10))
        (future := Future()).set_result(step)
        return future


class Town:
    """A scene 600 m wide. Unless told otherwise, each episode goes 100 m north from its middle."""

    def __init__(self, world):
        self.world, self.folder = world, world.folder
        world.scene(side_m=600, pixel_m=2)

    def episodes(self, ids, **special):
        episodes = [self.world.episode(**{"episode_id": name} | special.get(name, {})) for name in ids]
        sections = {"TASK": {"MEASUREMENTS": ALL_MEASURES}, "ENVIRONMENT": {"MAX_EPISODE_STEPS": 40}}
        self.config = read_config(self.world.config(episodes, **sections))
        self.keys = [f"DATASET.DATA_PATH={self.folder / 'test.json'}", f"DATASET.SCENES_DIR={self.folder}"]

    def evaluate(self, name, scripts, overrides=None, message="it broke", **options):
        env = Env(read_config(self.config, overrides))
        episodes = [episode for episode in env.episodes if episode.episode_id in scripts]
        config = EvaluationConfig(self.folder / name, "test", "scripted", **options)
        Evaluator(env, Scripted(scripts, message), config).run(episodes)
        return self.folder / name

    def evaluate_model(self, name, replies, overrides=None, **chat):
        """Gives the model, which has kept its prompts."""
        model = ScriptedModel(replies, chat)
        config = EvaluationConfig(self.folder / name, "test", "model", policy_config={"chat": model.chat.as_dict()})
        Evaluator(Env(read_config(self.config, overrides)), model, config).run()
        return model

    def store_settings(self, name, settings):
        path = self.folder / name / "run.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"settings": settings}))

    def open(self, *names):
        return open_runs([self.folder / name for name in names], self.config)


@pytest.fixture
def town(world):
    return Town(world)


@pytest.fixture
def serve():
    """Starts a viewer, and gives its server and its sessions."""
    from satnav_gym.viz.viewer.server import Server

    def start(config=None, runs=(), port=0):
        sessions = stack.enter_context(closing(Sessions(read_config(config), runs)))
        server = Server(sessions, port=port)
        (thread := threading.Thread(target=server.run)).start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        return server, sessions

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH; on Debian, run: apt-get install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as app:
        yield app


@pytest.fixture
def visit(browser, serve):
    """Opens a tab. The test fails if a script raises or is refused, or if anything is fetched from elsewhere."""
    faults = []

    def check_request(address, request):
        if not request.url.startswith((address.partition("#")[0], "data:")):
            faults.append(request.url)

    def open_tab(address):
        page = context.new_page()
        page.set_viewport_size({"width": 1366, "height": 650})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", partial(check_request, address))
        page.goto(address)
        return page

    with closing(browser.new_context()) as context:
        yield open_tab
    assert faults == []
