import contextlib
import copy
import dataclasses
import gc
import gzip
import json
import pickle
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym import SatNavDataset
from satnav_gym.episodes import files, lazy_reading
from satnav_gym.episodes.parsing import parse_episode
from satnav_gym.errors import ConfigError, EpisodeError


def load(world, episodes, **section):
    return SatNavDataset({"DATA_PATH": world.dataset(episodes)["data_path"]} | section)


@pytest.mark.parametrize("name", ["berlin", "geneva", "minnesota"])
def test_real_files_are_read_without_loss(shared_data, name):
    path = shared_data / "episodes" / f"{name}.json"
    document, dataset = json.loads(path.read_bytes()), SatNavDataset({"DATA_PATH": path})
    expected = [
        each | {key: str(each[key]) for key in ("episode_id", "trajectory_id")} for each in document["episodes"]
    ]
    assert [episode.to_dict() for episode in dataset.episodes] == expected
    assert dataset.instruction_vocab == document.get("instruction_vocab")


def test_unknown_and_empty_fields_come_back(world):
    written = world.episode(episode_id="a", weather={"wind": [1]}, note=None, waypoints=[], trajectory_type=None)
    written["instruction"] |= {"language": "fr", "difficulty_level": 0}
    written["goals"][0]["radius"] = 3
    (world.folder / "a.json").write_text(json.dumps({"version": 2, "episodes": [written]}))
    dataset = SatNavDataset({"DATA_PATH": world.folder / "a.json"})
    (episode,) = pickle.loads(pickle.dumps(dataset.episodes))
    assert episode.to_dict() == written
    assert episode.extras == {"weather": {"wind": [1]}, "note": None}
    assert (episode.instruction.extras, episode.goals[0].extras) == ({"language": "fr"}, {"radius": 3})
    assert dataset.metadata == {"version": 2}


def test_short_forms(world):
    (episode,) = load(world, [world.episode(goals=[[1, 2, 3]], instruction="Go.", reference_path=None)])
    assert (episode.goals[0].position, episode.instruction.instruction_text) == ([1, 2, 3], "Go.")
    assert (episode.reference_path, episode.route()) == ([], [episode.start_position, [1, 2, 3]])


@pytest.mark.parametrize(
    "scene_id", ["St.Paul", "St.Paul.tif", "/data/St.Paul.TIFF", "..\\x\\St.Paul.tif", " St.Paul "]
)
def test_a_scene_id_is_reduced_to_its_name(world, scene_id):
    (episode,) = load(world, [world.episode(scene_id=scene_id)], SCENES_DIR=world.folder)
    assert (episode.scene_id, episode.scene_path) == ("St.Paul", str(world.folder / "St.Paul.tif"))


@pytest.mark.parametrize(
    ("name", "section", "split"),
    [
        ("val_unseen/all.json", {}, "val_unseen"),
        ("other/mine.v2.json.gz", {}, "mine.v2"),
        ("train/all.json", {"SPLIT": "x"}, "x"),
    ],
)
def test_the_split_comes_from_the_setting_the_folder_or_the_stem(world, name, section, split):
    (path := world.folder / name).parent.mkdir()
    data = json.dumps({"episodes": [world.episode()]}).encode()
    path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert SatNavDataset({"DATA_PATH": path} | section)[0].episode_key == f"{split}::town::0"


def test_split_fills_the_placeholder_and_relative_paths_start_from_the_working_directory(world, monkeypatch):
    world.dataset([world.episode()], "val.json")
    monkeypatch.chdir(world.folder)
    assert len(SatNavDataset({"DATA_PATH": "{split}.json", "SPLIT": "val"})) == 1


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"DATA_PATH": "{split}.json"}, "SPLIT must be set"),
        ({"SCENES_DIR": "scenes"}, "DATA_PATH must name"),
        ({"SPLIT": "val_unseen"}, "train, val_seen, example"),
    ],
)
def test_the_bundled_data_never_mixes_with_the_users(section, message):
    with pytest.raises(ConfigError, match=message):
        SatNavDataset(section)


def test_filters(world):
    episodes = [world.episode(scene_id=scene, episode_id=n) for scene in "ab" for n in (1, 2)]
    assert [e.episode_key for e in load(world, episodes, CONTENT_SCENES=["b"])] == ["test::b::1", "test::b::2"]
    assert [e.episode_key for e in load(world, episodes, EPISODES_ALLOWED=[2])] == ["test::a::2", "test::b::2"]


@pytest.mark.parametrize("field", ["scene_id", "start_position", "start_rotation", "goals", "instruction"])
def test_a_missing_field_is_named(world, field):
    episode = world.episode(episode_id=17)
    del episode[field]
    with pytest.raises(EpisodeError, match=rf"test\.json: episode 17 \(index 1\): {field} is missing"):
        load(world, [world.episode(), episode])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"start_position": [22.5, 114.06, 50]}, r"start_position has latitude 114.06; the order is \[lon, lat, alt\]"),
        ({"start_position": [1e6, 5, 50]}, "start_position has longitude"),
        ({"start_position": [1, 2]}, "start_position.*length 3"),
        ({"start_position": [1, 2, 0]}, "start_position has altitude 0"),
        ({"start_rotation": "nan"}, "start_rotation"),
        ({"waypoints": [[1, 2, 3], [1, 99, 3]]}, "waypoints has latitude 99"),
        ({"goals": []}, "goals"),
        ({"goals": [{"radius": 1}]}, "goals"),
        ({"instruction": {"text": "Go"}}, "instruction_text is missing"),
        ({"instruction": "Go \0"}, "NUL"),
        ({"scene_id": "scenes/"}, "scene_id is empty"),
        ({"episode_id": "0"}, "duplicate episode_id"),
    ],
)
def test_a_bad_field_is_named(world, fields, message):
    with pytest.raises(EpisodeError, match=rf"test\.json: episode \d+ \(index 1\): .*{message}"):
        load(world, [world.episode(), world.episode(**{"episode_id": 17} | fields)])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"start_rotation": float("nan")}, "start_rotation: .* not finite"),
        ({"reference_path": [[1, 2, 3], [1, -float("inf"), 3]]}, "reference_path: .* not finite"),
        ({"aux_info": {"score": float("inf")}}, "score: .* not finite"),
        ({"instruction": {"instruction_text": "Go \ud83d"}}, "instruction_text: half of a UTF-16 pair"),
        ({"aux_info": {"note": ["\udc00 é"]}}, "note: half of a UTF-16 pair"),
    ],
)
def test_what_python_writes_and_json_forbids_is_named(world, fields, message):
    with pytest.raises(EpisodeError, match=rf"test\.json: not valid JSON at line 1, after episode_id 17, in {message}"):
        load(world, [world.episode(), world.episode(episode_id=17, **fields), world.episode(episode_id=18)])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b"", "not valid"),
        ("a.json", b'{"episodes": [\n{]}', "line 2"),
        ("a.json", b"[]", '"episodes"'),
        ("a.json", b'{"items": []}', '"episodes"'),
        ("a.json", b'{"episodes": {"a": 1}}', "Expected `array`, got `object`"),
        ("a.json", b'{"episodes": [], "scale": 1e999}', "scale .* not finite"),
        ("a.json", b'{"episodes": [], "scale": [NaN]}', "scale: .* not finite"),
        ("a.json", b'{"episodes": [3]}', "index 0"),
        ("a.json", b'{"episodes": [{"scene_id": "caf\xe9"}]}', "UTF-8"),
        ("a.json", b'{"episodes": ' + b"[" * 10_000_000, "nest"),
        ("a.json.gz", b"{}", "gzip"),
        ("a.json.gz", gzip.compress(b"{}")[:-5], "ended"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(EpisodeError, match=rf"a\.json.*{message}"):
        SatNavDataset({"DATA_PATH": tmp_path / name})


def test_a_gzip_of_nothing_but_padding_is_refused_early(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2**24) * 300)
    with pytest.raises(EpisodeError, match="500 times its size"):
        SatNavDataset({"DATA_PATH": tmp_path / "a.json.gz"})


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2**16)
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2**17))
    with pytest.raises(EpisodeError, match="more than"):
        SatNavDataset({"DATA_PATH": tmp_path / "a.json.gz"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_like_the_clean_one(world, encoding):
    clean = world.episode(episode_id=5, heading=45, instruction="Survolez l'église, 然后停止")
    typed = clean | {
        "episode_id": " 5",
        "start_rotation": "45",
        "reference_path": [list(map(str, p)) for p in clean["reference_path"]],
    }
    clean["trajectory_type"] = typed["Trajectory_Type "] = "Road"
    text = json.dumps({"episodes": [typed]}, indent=2, ensure_ascii=False)
    (world.folder / "typed.json").write_text(text, encoding, newline="\r\n")
    assert SatNavDataset({"DATA_PATH": world.folder / "typed.json"})[0].to_dict() == load(world, [clean])[0].to_dict()


@given(
    st.lists(
        st.tuples(
            st.integers(0, 999),
            st.integers(0, 8),
            st.binary(max_size=3) | st.sampled_from([b"null", b"[]", b"-", b'"', b"e99"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_mutated_file_loads_or_gives_our_own_error(world, mutations):
    data = bytearray(json.dumps({"episodes": [world.episode()]}).encode())
    for at, length, replacement in mutations:
        data[at % len(data) : at % len(data) + length] = replacement
    (world.folder / "a.json").write_bytes(data)
    with contextlib.suppress(EpisodeError):
        for episode in SatNavDataset({"DATA_PATH": world.folder / "a.json"}):
            assert all(len(position) == 3 for position in episode.route())


def with_extras(episode, value):
    episode["goals"][0]["radius"] = episode["instruction"]["language"] = episode["wind (m/s)"] = value
    return episode


@given(st.data())
def test_the_lazy_reader_accepts_only_what_the_parser_accepts(world, data):
    def outcome(read, written):
        try:
            episode = read(msgspec.Raw(json.dumps(written).replace("Infinity", "1e999")), 1)
        except EpisodeError as error:
            return str(error)
        return episode.instruction_bytes(), episode.non_ascii_characters(), episode.to_dict()

    odd = [
        None,
        True,
        0,
        -1,
        "",
        " ",
        "7",
        "nan",
        "é\0",
        "été",
        float("inf"),
        [],
        {},
        [1, 2, 0],
        [[1, 2, 3]],
        [1, 99, 3],
    ]
    reader, usual = (
        lazy_reading.LazyEpisodeReader(),
        with_extras(world.episode(trajectory_type="Road", Trajectory_Type=1), 1),
    )
    outcome(reader.read, usual)
    for _ in range(50):
        written = copy.deepcopy(usual)
        if data.draw(st.booleans()):
            del written["Trajectory_Type"]
        part = data.draw(st.sampled_from([written, written["goals"][0], written["instruction"]]))
        name = data.draw(st.sampled_from([*part, "waypoints", "aux_info", 'a"b']))
        part[name] = data.draw(st.sampled_from(odd))
        if data.draw(st.booleans()):
            del part[name]
        assert outcome(reader.read, written) == outcome(parse_episode, written)


def test_an_episode_that_has_not_been_read_yet_acts_like_any_other(world):
    def fresh():
        return load(world, [world.episode(trajectory_type="Road", instruction="Été")])[0]

    edited = fresh()
    edited.reference_path, edited.instruction = [], dataclasses.replace(fresh().instruction, instruction_text="Go")
    assert (edited.reference_path, edited.instruction_bytes(), edited.trajectory_type) == ([], 2, "Road")
    assert (fresh().instruction_bytes(), fresh().non_ascii_characters()) == (5, "Éé")
    for duplicate in (copy.copy, copy.deepcopy, dataclasses.replace, lambda each: pickle.loads(pickle.dumps(each))):
        assert duplicate(fresh()) == fresh() != edited
    assert "Road" in repr(fresh())


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_a_large_file_takes_little_more_memory_than_its_size(world, name):
    episode = with_extras(world.episode(reference_path=[[4.882231275123, 52.362661288123, 50]] * 45), 1)
    data = json.dumps({"episodes": [episode | {"episode_id": n} for n in range(5000)]}).encode("utf-8-sig")
    (world.folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    SatNavDataset()  # for its imports
    tracemalloc.start()
    try:
        few = SatNavDataset({"DATA_PATH": world.folder / name, "EPISODES_ALLOWED": [7]})
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * len(data)
    assert kept < 0.1 * len(data)
    assert few[0].to_dict() == episode | {"episode_id": "7"}
    assert gc.isenabled()
