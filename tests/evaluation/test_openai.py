import collections
import itertools
import json
import threading
import time
import traceback

import numpy as np
import pytest

from satnav_gym.chat import Turn, load_chat, write_card
from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, OutputError, PolicyUnavailableError
from satnav_gym.evaluation import EvaluationConfig, Evaluator, OpenAIPolicy
from tests.support.runs import SMALL, read_records, read_summary, read_tree
from tests.support.stand_in_server import (
    Expert,
    StandInServer,
    blocks,
    completion,
    decode,
    expert_flights,
    image_urls,
    text_of,
)
from tests.support.world import World, noise

openai = pytest.importorskip("openai")

KEY = "sk-test-0123456789abcdef"
ROUTES = [((0, 0), (0, 70)), ((20, 0), (60, 30)), ((-30, 0), (-30, 40), (-70, 60)), ((0, -40), (-30, -10))]
# Written apart from the package's own writer.
WORDS = ["stop", "forward", "left", "right"]
WRITERS = {
    "words": lambda actions: ", ".join(WORDS[action].title() for action in actions),
    "arrows": lambda actions: " ".join(["STOP", "↑", "←", "→"][action] for action in actions),
    "numbered": lambda actions: "\n".join(f"{n + 1}. {WORDS[action]}" for n, action in enumerate(actions)),
    "sentence": lambda actions: " ".join(
        ["Stop.", "Move forward 10 m.", "Turn left 15 degrees.", "Turn right 15 degrees."][each] for each in actions
    ),
}


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("world"))
    world.scene(pixels=noise(200, 200, blur=4), pixel_m=2)
    return world.config(
        [
            world.episode(route, episode_id=n, instruction={"instruction_text": f"Take route {n}."})
            for n, route in enumerate(ROUTES)
        ]
    )


@pytest.fixture(scope="module")
def flights(task):
    with Env(task) as env:
        return expert_flights(env)


@pytest.fixture
def expert(flights):
    return Expert(flights, WRITERS["words"])


@pytest.fixture
def serve(closing):
    return lambda answer: closing(StandInServer(answer))


@pytest.fixture
def run(task, tmp_path):
    """Evaluates against a server, and gives the records without their latencies."""
    names = map(str, itertools.count())

    def evaluate(server, folder=None, limit=None, **settings):
        folder = tmp_path / (folder or next(names))
        config = EvaluationConfig(folder, "test", "served", limit=limit, resume=True)
        Evaluator(Env(task), OpenAIPolicy(server.url, "stand-in", **settings), config).run()
        records = read_records(folder)
        for part in (part for record in records for part in (record["usage"], *record["turns"])):
            assert part.pop("latency_s") >= 0
        return records

    return evaluate


def actions_of(records):
    return [[step["action"] for step in record["action_trace"]] for record in records]


@pytest.mark.parametrize(
    ("reply", "history"),
    [("words", "spaced"), ("arrows", "conversation"), ("numbered", "last"), ("sentence", "current")],
)
def test_a_server_that_plays_the_expert_scores_100_percent(serve, run, flights, reply, history):
    records = run(serve(Expert(flights, WRITERS[reply])), chat={"reply": reply, "history": history, "window": 2})
    assert [record["metrics"]["success"] for record in records] == [1.0] * len(ROUTES)
    assert [record["steps_taken"] for record in records] == [len(actions) for _, actions in flights.values()]


def test_records_are_the_same_at_any_concurrency_and_through_failures(serve, run, expert):
    attempts = collections.Counter()

    def flaky(body):
        attempts[body["seed"]] += 1
        if attempts[body["seed"]] <= 2:
            return (429, {}) if attempts[body["seed"]] == 1 else (503, {})
        return expert(body)

    alone = run(serve(expert), concurrency=1)
    assert run(serve(expert), concurrency=3) == run(serve(flaky), concurrency=32) == alone
    # A request is sent again, and never an episode.
    assert list(attempts.values()) == [3] * sum(record["usage"]["calls"] for record in alone)


def test_a_request_that_times_out_is_sent_again(serve, run, expert):
    calls, done = itertools.count(), threading.Event()
    server = serve(lambda body: done.wait(30) and "stop" if next(calls) == 1 else expert(body))
    assert run(server, timeout_s=0.5) == run(serve(expert))
    done.set()
    assert server.requests[1][2] in [body for _, _, body in server.requests[2:]]


@pytest.mark.parametrize("empty", ["", None, (200, {"choices": []})])
def test_an_empty_reply_is_counted_and_asked_for_again(serve, run, expert, empty):
    records = run(serve(lambda body: empty if len(body["messages"]) == 1 else expert(body)))
    clean = run(serve(expert))
    assert actions_of(records) == actions_of(clean)
    for record, other in zip(records, clean, strict=True):
        assert record["metrics"] == other["metrics"]
        assert record["turns"][1::2] == other["turns"]
        assert record["usage"]["unparsed"] == other["usage"]["calls"]


def test_prose_ends_the_episode_without_success_and_without_an_error(serve, run, flights):
    # The drone reaches the goal, where a reply read as STOP would succeed.
    says_no_stop = Expert(flights, lambda actions: WRITERS["words"](actions[:1]).replace("Stop", "I stop here."))
    for record in run(serve(says_no_stop), chat={"retries": 1}):
        assert (record["status"], record["terminated_by"]) == ("ok", "unparsed_reply")
        assert (record["metrics"]["success"], record["metrics"]["oracle_success"]) == (0, 1)
        assert [(turn["reply"], turn["actions"]) for turn in record["turns"][-2:]] == [("I stop here.", None)] * 2
        assert (record["usage"]["unparsed"], record["usage"]["calls"]) == (2, record["steps_taken"] + 2)


def test_a_reply_that_was_cut_off_gets_a_warning(serve, run):
    with pytest.warns(UserWarning, match=r"policy.max_tokens"):
        run(serve(lambda body: (200, completion("<think>Well", body, "length"))), limit=1)


def test_a_slow_episode_holds_up_no_other(serve, run, expert):
    others_left, others_done = {1, 2, 3}, threading.Event()

    def answer(body):
        if "route 0" in text_of(body):
            return expert(body) if others_done.wait(20) else "stop"
        if "Stop" in (reply := expert(body)):
            others_left.difference_update(n for n in range(4) if f"route {n}" in text_of(body))
            if not others_left:
                others_done.set()
        return reply

    assert all(record["metrics"]["success"] for record in run(serve(answer), concurrency=2))


@pytest.mark.parametrize("history", ["spaced", "conversation"])
def test_each_prompt_can_be_rebuilt_from_the_record(serve, run, expert, flights, history, monkeypatch):
    calls, encoded, encode = itertools.count(), [], OpenAIPolicy.encode_frame
    monkeypatch.setattr(OpenAIPolicy, "encode_frame", lambda *given: encoded.append(1) or encode(*given))
    server = serve(lambda body: "See /a/b.txt" if next(calls) == 1 else expert(body))
    settings = {"history": history, "frames": 3, "window": 2}
    [record] = run(server, limit=1, chat=settings, image_format="png")
    assert len(encoded) == record["steps_taken"]
    turns = list(map(Turn.from_record, record["turns"]))
    for index, (turn, (_, _, body)) in enumerate(zip(record["turns"], server.requests, strict=True)):
        prompt = load_chat(settings).prompt("Take route 0.", turns[:index])
        assert [block.get("text") for block in blocks(prompt._asdict())] == [each.get("text") for each in blocks(body)]
        assert prompt.frames == turn["frames"] and prompt.frames[-1] == turn["step"]
        shown = [flights["Take route 0."][0][step] for step in turn["frames"]]
        assert np.array_equal(list(map(decode, image_urls(body))), shown)
        assert (turn["prompt_tokens"], turn["completion_tokens"]) == (100 * len(shown), len(turn["reply"]))
    assert "base64" not in str(record)


def test_requests_and_the_stand_ins_responses_fit_the_official_types(serve, run, expert):
    from openai.types.chat import ChatCompletion
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming as Request
    from pydantic import TypeAdapter

    def read_through(value):
        """Pydantic checks an iterable only as it is read, and drops keys that the type lacks."""
        if isinstance(value, dict):
            return {key: read_through(item) for key, item in value.items()}
        return value if isinstance(value, str | int | float) else list(map(read_through, value))

    run(server := serve(expert), chat={"history": "conversation", "system": "You fly."}, limit=2)
    adapter = TypeAdapter(Request)
    for path, _, body in server.requests:
        assert path == "/v1/chat/completions" and 0 <= body["seed"] < 2**31
        assert read_through(adapter.validate_python(body)) == body
        assert image_urls(body)[0].startswith("data:image/jpeg;base64,/9j/")
    assert len({body["seed"] for _, _, body in server.requests}) == len(server.requests)
    ChatCompletion.model_validate(completion("left", body))


def test_extra_fields_are_added_and_null_ones_left_out(serve, run):
    run(server := serve(lambda body: "stop"), limit=1, temperature=None, extra_body={"top_k": 5, "seed": None})
    assert server.requests[0][2].keys() == {"model", "messages", "max_completion_tokens", "top_k"}


def test_a_dead_server_stops_the_run_which_then_resumes(serve, run, expert, tmp_path):
    def dies_in_the_third_episode(body):
        server.is_closed = "route 2" in text_of(body)
        return expert(body)

    server = serve(dies_in_the_third_episode)
    with pytest.raises(PolicyUnavailableError, match=f"{server.url} gave no answer"):
        run(server, "run", concurrency=1, max_retries=0)
    assert [record["status"] for record in read_records(tmp_path / "run")] == ["ok", "ok"]
    with pytest.raises(OutputError, match=r"chat\.frames was 8"):
        run(server, "run", chat={"frames": 2})
    assert run(again := serve(expert), "run") == run(serve(expert))
    assert not any("route 0" in text_of(body) for _, _, body in again.requests)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {}), "set OPENAI_API_KEY"),
        ((404, {"error": "no such model"}), "no such model.*check policy.model"),
        ((200, b"<html>"), "usually ends in /v1"),
        ((500, {}), "gave no answer"),
        ((429, {}), "gave no answer"),
    ],
)
def test_a_server_that_cannot_be_used_stops_the_run(serve, run, tmp_path, answer, message):
    with pytest.raises(PolicyUnavailableError, match=message):
        run(serve(lambda body: answer), "run")
    assert read_records(tmp_path / "run") == []


def test_a_refused_request_is_an_error_of_its_episode_alone(serve, run, expert):
    records = run(serve(lambda body: (400, {"error": "too long"}) if "route 0" in text_of(body) else expert(body)))
    assert [record["status"] for record in records] == ["error", "ok", "ok", "ok"]
    assert "too long" in records[0]["error"]["message"]


def test_a_prompt_that_breaks_a_working_server_is_an_error_of_its_episode_alone(serve, run, expert):
    failures, second_failure, other_answered = itertools.count(1), threading.Event(), threading.Event()

    def answer(body):
        if "route 0" not in text_of(body):
            second_failure.wait(20)
            if len(image_urls(body)) > 1:
                other_answered.set()
            return expert(body)
        if next(failures) == 1:
            time.sleep(0.5)
        else:
            second_failure.set()
            other_answered.wait(20)
        return 500, {}

    assert [record["status"] for record in run(serve(answer), limit=2, max_retries=1)] == ["error", "ok"]


def test_a_server_that_refuses_everything_stops_the_run(cli, serve):
    server = serve(lambda body: (400, {"error": "temperature is not supported"}))
    with pytest.raises(SystemExit, match=r"refused every request.*temperature is not supported"):
        cli("evaluate", "policy=openai", f"policy.base_url={server.url}", "policy.model=m", *SMALL)


@pytest.mark.parametrize("status", [200, 400, 401, 404, 503])
def test_the_key_reaches_the_server_and_no_file_or_message(serve, run, tmp_path, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\r\n")
    server = serve(lambda body: f"Bad key {KEY}" if status == 200 else (status, {"error": f"Bad key {KEY}"}))
    try:
        shown = str(run(server, limit=1))
    except PolicyUnavailableError as error:
        shown = "".join(traceback.format_exception(error))
    assert server.requests[0][1]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in shown + str(read_tree(tmp_path))
    assert "Bad key ***" in shown or status == 401


@pytest.mark.parametrize("url", [None, "", "localhost:8000/v1", "http://", "http://127.0.0.1:port"])
def test_there_is_no_default_address(serve, monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(lambda body: "stop").url)
    with pytest.raises(ConfigError, match=r"policy.base_url must be"):
        OpenAIPolicy(url, "stand-in")


def test_the_command_stores_the_format_and_sums_up_usage(cli, serve, tmp_path, monkeypatch):
    server = serve(lambda body: "Hello" if len(body["messages"]) == 1 else "↑STOP")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    command = ["evaluate", "policy=openai", "policy.model=m", "chat=arrows", "limit=3", "output_dir=run", *SMALL]
    with pytest.raises(SystemExit, match=r"policy.base_url= must be given"):
        cli(*command)
    (tmp_path / "mine.jinja").write_text("Mine: {{ instruction }}")
    command += [f"policy.base_url={server.url}", "chat.template=mine.jinja"]
    cli(*command)
    summary = read_summary(tmp_path / "run")
    assert json.loads((tmp_path / "run" / "run.json").read_bytes())["policy_id"] == "m"
    assert [summary["usage"][name] for name in ("calls", "unparsed_share", "prompt_tokens")] == [6, 0.5, 600]
    assert b"Mine: {{ instruction }}" in b"".join(read_tree(tmp_path / "run").values())
    cli(*command, "resume=true", "policy.concurrency=2", "policy.timeout_s=9")
    (tmp_path / "mine.jinja").write_text("Changed: {{ instruction }}")
    with pytest.raises(SystemExit, match=r"chat.template was"):
        cli(*command, "resume=true")


def test_a_served_model_is_prompted_as_its_folder_says(cli, serve, tmp_path):
    camera = {"SIMULATOR": {"RGB_SENSOR": {"WIDTH": 20, "HEIGHT": 12}}}
    write_card(tmp_path / "trained", {"template": "Mine: {{ instruction }}"}, read_config(camera))
    server = serve(lambda body: "stop")
    command = ["evaluate", "policy=openai", f"policy.base_url={server.url}", "limit=1"]
    cli(*command, "policy.model=trained", "output_dir=a")
    cli(*command, "policy.model=alias", "policy.model_dir=trained", "output_dir=b")
    for _, _, body in server.requests:
        assert text_of(body).startswith("Mine: ") and decode(image_urls(body)[0]).shape == (12, 20, 3)
    for conflict in ("chat=words", "SIMULATOR.TURN_ANGLE=30"):
        with pytest.raises(SystemExit, match="was trained with"):
            cli(*command, "policy.model=trained", conflict)
