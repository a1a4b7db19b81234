"""`conversations.jsonl`, for trainers that read files."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from satnav_gym.chat import load_chat
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.trajectories import ChatRows, Export, ExportedTrajectories, write_conversations
from tests.support.pictures import psnr
from tests.support.runs import ROOT, SMALL, read_tree
from tests.support.world import play
from tests.trajectories.conftest import CAMERA

RUNNING = {"history": "conversation", "frames": 2, "window": 3, "system": "Fly well."}


def read_rows(folder):
    return [json.loads(line) for line in (folder / "conversations.jsonl").read_text().splitlines()]


def messages_of(row):
    return row.get("messages") or row["prompt"] + row["completion"]


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "<image>") for block in content)


@pytest.mark.parametrize("row_format", ["trl", "sharegpt"])
@pytest.mark.parametrize("chat", ["words", "arrows", "numbered", "sentence", RUNNING])
def test_the_files_hold_the_trainers_rows_and_their_replies_reach_the_goal(
    world, episodes, make, closing, row_format, chat
):
    config = world.config(episodes[:2], SIMULATOR=CAMERA | {"TURN_ANGLE": 20})
    Export(config, folder := world.folder / "out").run()
    count, rows = write_conversations(folder, row_format, chat), read_rows(folder)
    assert count == len(rows)
    actions = {}
    for row, rendered in zip(rows, closing(ChatRows(config, chat)), strict=True):
        messages = messages_of(row)
        assert [(each["role"], text_of(each)) for each in messages] == [
            (each["role"], text_of(each)) for each in rendered["messages"]
        ]
        frames = np.stack([Image.open(folder / path) for path in row["images"]])
        assert psnr(frames, np.stack(rendered["images"]) / 1) > 30
        for reply in (text_of(each) for each in messages if each["role"] == "assistant"):
            actions.setdefault(row["images"][0].split("/")[1], []).extend(load_chat(chat, config).parse(reply))
    env = make(config=config)
    for index, name in enumerate(["town_satnav_000000", "other_satnav_000001"]):
        env.reset(options={"episode": index})
        assert play(env, actions[name])[-1]["success"] == 1


def test_an_export_is_converted_with_no_scenes_and_nothing_drawn(cli, export, world, written):
    export(simulator=CAMERA | {"TURN_ANGLE": 20})
    before, folder = read_tree(world.folder / "out"), world.folder / "out"
    for name in ("town.tif", "other.tif", "test.json"):
        (world.folder / name).unlink()
    (folder / "dataset_info.json").write_text('{"mine": {"file_name": "mine.json"}}\r\n', "utf-8-sig")
    written.clear()
    assert "rows are in" in cli("export", "format=sharegpt", "chat=sentence", "output_dir=out")
    assert not written and before.items() <= read_tree(folder).items()
    assert "turn 20 degrees" in text_of(read_rows(folder)[0]["messages"][0])
    assert json.loads((folder / "dataset_info.json").read_text()).keys() == {"mine", "satnav"}
    cli("export", "format=trl", "output_dir=out")
    assert json.loads((folder / "dataset_info.json").read_text()).keys() == {"mine"}

    before = read_tree(folder)
    (folder / "images/town_satnav_000002/rgb/003.jpg").rename(world.folder / "003.jpg")
    for key, words in [
        ("SIMULATOR.TURN_ANGLE=15", "made with SIMULATOR.TURN_ANGLE=20"),
        ("SIMULATOR.RGB_SENSOR.WIDTH=8", "only converted"),
        ("workers=8", "only converted"),
        ("chat=arrows", "003.jpg is missing"),
    ]:
        with pytest.raises(SystemExit, match=words):
            cli("export", "format=trl", key, "output_dir=out")
    assert read_tree(folder).items() < before.items()


def test_conversations_follow_an_export_that_grows(cli, tmp_path):
    keys = ["export", "preset=approach", *SMALL]
    cli(*keys, "limit=1", "output_dir=grown")
    cli(*keys, "limit=1", "format=sharegpt", "chat=arrows", "output_dir=grown")
    cli(*keys, "limit=3", "resume=true", "output_dir=grown")
    cli(*keys, "limit=3", "format=sharegpt", "chat=arrows", "output_dir=fresh")
    assert read_tree(tmp_path / "grown") == read_tree(tmp_path / "fresh")
    assert len({row["images"][0] for row in read_rows(tmp_path / "grown")}) == 3


def test_no_dagger_file_teaches_the_models_own_replies(cli, tmp_path):
    cli("evaluate", "preset=approach", "policy=random", "limit=4", "output_dir=run")
    cli("export", "from_run=run", "output_dir=data")
    export, chat = ExportedTrajectories(tmp_path / "data"), load_chat(RUNNING)
    plans = [tuple(plan[:4]) for index in range(len(export)) for plan in export.labels(index).expert_plans[::4]]
    assert export[0].frames.shape[1:] == (48, 48, 3) and len(plans) > len(export)
    write_conversations(tmp_path / "data", "trl", chat)
    assert [chat.parse(text_of(*row["completion"])) for row in read_rows(tmp_path / "data")] == plans
    write_conversations(tmp_path / "data", "sharegpt", chat)
    messages = [each for row in read_rows(tmp_path / "data") for each in row["messages"]]
    assert [chat.parse(each["content"]) for each in messages if each["role"] == "assistant"] == plans


def test_a_tag_in_an_instruction_is_not_taken_for_a_frame(export, world):
    export(episodes=[world.episode(instruction="Find the <image> by the <video> shop.")])
    write_conversations(world.folder / "out", "sharegpt")
    for row in read_rows(world.folder / "out"):
        text = row["messages"][0]["content"]
        assert text.count("<image>") == len(row["images"]) and "<video>" not in text and "shop." in text


def test_a_users_own_conversations_stay(export, world):
    export()
    (world.folder / "out/conversations.jsonl").write_text("precious")
    with pytest.raises(OutputError, match="move it first"):
        write_conversations(world.folder / "out", "trl")
    with pytest.raises(ConfigError, match="choices are trl, sharegpt"):
        write_conversations(world.folder / "out", "alpaca")
    assert (world.folder / "out/conversations.jsonl").read_text() == "precious"


def test_edited_conversations_stay_through_a_resume(export, world):
    export(selection=(0, 2))
    write_conversations(world.folder / "out", "trl")
    (world.folder / "out/conversations.jsonl").write_text("precious")
    export(selection=(0, 2), resume=True)
    with pytest.warns(UserWarning, match="has been edited"):
        export(resume=True)
    with pytest.raises(OutputError, match="move it first"):
        write_conversations(world.folder / "out", "trl")
    assert (world.folder / "out/conversations.jsonl").read_text() == "precious"


def test_an_export_that_records_no_settings_is_converted_with_the_given_ones(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/export-1", tmp_path / "out")
    with pytest.warns(UserWarning, match="does not record"):
        write_conversations(folder, "trl", "sentence", read_config(None, {"SIMULATOR.FORWARD_STEP_SIZE": 7}))
    assert text_of(*read_rows(folder)[0]["completion"]) == "move forward 14 meters, stop"


@pytest.mark.slow
@pytest.mark.parametrize("chat", ["words", RUNNING])
def test_trl_trains_on_the_files(export, world, monkeypatch, chat):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    datasets, trl = pytest.importorskip("datasets"), pytest.importorskip("trl")
    from tests.support.tiny_vlm import tiny_vlm

    export()
    write_conversations(world.folder / "out", "trl", chat)
    monkeypatch.chdir(world.folder / "out")
    rows = datasets.Dataset.from_json("conversations.jsonl", cache_dir=str(world.folder / "cache"))
    rows = rows.cast_column("images", datasets.List(datasets.Image()))
    model, processor = tiny_vlm()
    arguments = trl.SFTConfig(
        world.folder / "model", max_steps=1, max_length=None, use_cpu=True, bf16=False, report_to=[]
    )
    trainer = trl.SFTTrainer(model, arguments, train_dataset=rows, processing_class=processor)
    batch = trainer.data_collator([rows[1]])
    assert batch["pixel_values"].shape[1] == len(rows[1]["images"]) > 1
    if chat == "words":
        assert (
            processor.decode(batch["labels"][batch["labels"] >= 0], skip_special_tokens=True).split() == ["forward"] * 4
        )
    assert trainer.train().training_loss > 0
