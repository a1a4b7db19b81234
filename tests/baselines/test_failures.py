"""Training with a bad backbone, a full disk or too little memory."""

import json
import resource
import signal

import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import safetensors.torch
import torch

from satnav_gym.baselines.classic.encoders import pretrained_resnet
from satnav_gym.baselines.classic.models import Navigator
from satnav_gym.errors import ConfigError
from tests.baselines.test_training import QUICK

STEM = "resnet.embedder.embedder.convolution.weight"


@pytest.fixture
def backbone(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda weights: {f"module.{key}": value for key, value in weights.items()}, "are missing"),
        (lambda weights: {key: value for key, value in weights.items() if key != STEM}, "1 of its weights are missing"),
        (lambda weights: weights | {STEM: weights[STEM][:4].clone()}, "1 of its weights have other shapes"),
        (lambda weights: weights | {STEM: weights[STEM] * torch.nan}, "1 of its weights hold NaN"),
    ],
)
def test_a_backbone_whose_weights_do_not_load_is_an_error(backbone, change, words):
    file = backbone / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(file.read_bytes())), file, {"format": "pt"})
    with pytest.raises(ConfigError, match=words):
        pretrained_resnet(str(backbone))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"depths": [2, 2]}, "are missing"),
        ({"depths": [1, 1]}, "layers that config.json lacks"),
        ({"hidden_sizes": [8, 32]}, "missing|other shapes"),
        ({"num_channels": 1}, "1 channel"),
        ({"model_type": "regnet", "layer_type": "y"}, "it is a regnet model"),
    ],
)
def test_a_backbone_of_another_architecture_is_an_error(backbone, change, words):
    (backbone / "config.json").write_text(json.dumps(json.loads((backbone / "config.json").read_text()) | change))
    with pytest.raises(ConfigError, match=words):
        pretrained_resnet(str(backbone))


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_a_backbone_that_is_cut_short_is_an_error(backbone, name):
    contents = (backbone / "model.safetensors").read_bytes()
    (backbone / "model.safetensors").unlink()
    (backbone / name).write_bytes(contents[:-9])
    with pytest.raises(ConfigError, match="cannot load a ResNet"):
        pretrained_resnet(str(backbone))


def test_a_backbone_stored_in_half_precision_takes_the_models_frames(backbone):
    pretrained_resnet(str(backbone)).half().save_pretrained(backbone / "half")
    assert pretrained_resnet(str(backbone / "half")).dtype == torch.float32


def test_a_failed_write_is_one_line_and_keeps_the_last_save(cli, tmp_path):
    keys = ["train", *QUICK, "output_dir=run", "resume=true"]
    cli(*keys, "updates=1")
    before = (tmp_path / "run/resume.pt").read_bytes()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(SystemExit, match="File too large"):
            cli(*keys, "updates=2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (tmp_path / "run/resume.pt").read_bytes() == before


def test_a_lack_of_memory_names_the_settings_to_lower(cli, monkeypatch):
    monkeypatch.setattr(Navigator, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match="out of memory; lower batch_size"):
        cli("train", *QUICK, "updates=1")
