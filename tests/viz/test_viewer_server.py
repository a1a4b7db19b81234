import http.client
import io
import json
import mimetypes
import signal
import socket
import sys
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from PIL import Image

from satnav_gym.viz.viewer import server as servers
from satnav_gym.viz.viewer import sessions as sessions_module
from tests.support.runs import finish, start

FLY = {"mode": "fly", "episode": "test::town::a"}


def fetch(address, path, body=None, **headers):
    """A path that begins with a slash goes without the token."""
    url = urlsplit(address)
    with closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
        path = path if path.startswith("/") else url.path + path
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
    return response.status, json.loads(content) if "json" in response.getheader("content-type") else content


def test_only_the_viewers_own_page_is_answered(town, serve):
    town.episodes(["a"])
    server, sessions = serve(town.config)
    assert urlsplit(server.address).hostname == "127.0.0.1"
    for path in ("/", "/api/contents", f"/{'0' * 32}/api/contents"):
        assert fetch(server.address, path)[0] == 403
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert fetch(server.address, "api/flights", FLY, **headers)[0] == 403
    for host in (f"rebound.example:{server.port}", "localhost.rebound.example"):
        assert fetch(server.address, "api/flights", FLY, Host=host, Origin=f"http://{host}")[0] == 403
    assert not sessions.flights
    for host in ("localhost:9000", "[::1]:9000", "localhost"):  # forwarded by ssh from another port
        assert fetch(server.address, "api/flights", FLY, Host=host, Origin=f"http://{host}")[0] == 200


def test_only_its_own_assets_and_scenes_are_served(town, serve, tmp_path_factory):
    town.episodes(["a"])
    address = serve(town.config)[0].address
    assert fetch(address, "main.js")[0] == 200
    assert [fetch(address, path)[0] for path in ("../app.py", "%2e%2e/app.py", "app.py")] == [404] * 3
    outside = tmp_path_factory.mktemp("outside") / "private.tif"
    outside.write_bytes((town.folder / "town.tif").read_bytes())
    status, answer = fetch(address, "api/flights", {"mode": "free", "scene": str(outside)})
    assert (status, "there is no" in answer["error"]) == (400, True)


def test_scripts_are_javascript_whatever_the_system_says_and_hidden_files_are_not_scenes(town, serve, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    town.episodes(["a"])
    (town.folder / "._town.jp2").write_bytes(b"\0\5\26\7")
    address = serve(town.config)[0].address
    with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request("HEAD", urlsplit(address).path + "main.js")
        assert connection.getresponse().getheader("content-type").startswith("text/javascript")
    assert fetch(address, "api/contents")[1]["scenes"] == ["town"]


def test_bad_requests_are_named_and_old_flights_make_room(town, serve, monkeypatch):
    monkeypatch.setattr(sessions_module, "MAX_FLIGHTS", 2)
    town.episodes(["a", "edge"], edge={"route": ((290, 0), (0, 0))})
    server, sessions = serve(town.config)

    def error(path, body=None):
        status, answer = fetch(server.address, path, body)
        assert status == 400
        return answer["error"]

    assert "no episode test::town::z" in error("api/flights", FLY | {"episode": "test::town::z"})
    assert "not navigable" in error("api/flights", FLY | {"episode": "test::town::edge"})
    assert "nothing to replay" in error("api/flights", FLY | {"mode": "run"})
    assert "$.page" in error("api/episodes?page=-1")
    first, second = (f"api/flights/{fetch(server.address, 'api/flights', FLY)[1]['id']}" for _ in range(2))
    assert "not an action" in error(first, {"action": "CLIMB"})
    third = fetch(server.address, "api/flights", FLY | {"mode": "expert"})[1]["id"]
    assert "steps 0 to 10" in error(f"api/flights/{third}", {"step": 11})
    assert "reload the page" in error(second, {"action": "STOP"})
    assert fetch(server.address, first, {"action": "STOP"})[1]["ending"]["label"] == "Never left the start"
    assert len(sessions.flights) == 2


def test_search_pages_and_puts_an_exact_id_first(town, serve):
    special = {"7": {"instruction": "Über die Straße, then LEFT"}, "99": {"instruction": "Pass 12 houses."}}
    town.episodes(map(str, range(129, 0, -1)), **special)
    address = serve(town.config)[0].address

    def search(**query):
        found = fetch(address, f"api/episodes?{urlencode(query)}")[1]
        return found["total"], [row["key"].rpartition("::")[2] for row in found["rows"]]

    assert search(page=2) == (129, [str(number) for number in range(29, 0, -1)])
    assert search(episode="test::town::70") == (129, [str(number) for number in range(79, 29, -1)])
    assert search(query="12") == (2, ["12", "99"])
    assert search(query="left über STRASSE") == (1, ["7"])
    assert search(query="left right") == (0, [])


def test_the_ground_lies_under_the_points_that_are_drawn_on_it(town, serve):
    pixels = np.full((600, 600, 3), 40, np.uint8)
    pixels[215:225, 355:365] = 255  # 60 m east and 80 m north of the middle
    town.world.scene(pixels=pixels)
    town.episodes(["a"], a={"route": ((-30, 0), (60, 80))})
    address = serve(town.config)[0].address
    flight = fetch(address, "api/flights", FLY)[1]
    assert flight["goal"] == pytest.approx([90, -80], abs=0.02)
    ground = np.array(Image.open(io.BytesIO(fetch(address, f"api/flights/{flight['id']}/ground.jpg")[1])))
    left, top, side = flight["view"]["square"]
    row, column = np.argwhere(ground[..., 1] > 150).mean(axis=0) + 0.5
    assert [left + side * column / len(ground), top + side * row / len(ground)] == pytest.approx([90, -80], abs=0.3)


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(town, serve, cli, monkeypatch):
    town.episodes(["a"])
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        monkeypatch.setattr(servers, "USUAL_PORT", port)
        server, _ = serve(town.config, port=None)
        assert (server.port != port, fetch(server.address, "")[0]) == (True, 200)
        with pytest.raises(SystemExit, match=f"port {port} is in use"):
            cli("view", f"port={port}")


def test_mistakes_at_the_command_line_are_named(town, cli, monkeypatch):
    town.episodes(["a"])
    town.evaluate("run", {"a": "S"})
    with pytest.raises(SystemExit, match=r"can be replayed.*1 are not in the dataset.*DATASET\.DATA_PATH"):
        cli("view", "output_dir=run")
    with pytest.raises(SystemExit, match="holds no results"):
        cli("view", "output_dir=nowhere")
    with pytest.raises(SystemExit, match="holds no scenes"):
        cli("view", "DATASET.SCENES_DIR=run")
    monkeypatch.delitem(sys.modules, servers.__name__)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(SystemExit, match=r"uvicorn is not installed.*\[viewer\]"):
        cli("view")


@pytest.mark.slow
def test_the_command_prints_its_address_and_stops_at_ctrl_c(tmp_path):
    process = start("view", "port=0", cwd=tmp_path)
    try:
        contents = fetch(process.stdout.readline().split()[-1], "api/contents")[1]
    finally:
        process.send_signal(signal.SIGINT)
        finish(process)
    assert ([source["name"] for source in contents["sources"]], contents["scenes"]) == (
        ["All of val_seen"],
        ["Willowford"],
    )
    assert list(tmp_path.iterdir()) == []
