import pytest

from satnav_gym.errors import ConfigError

peft = pytest.importorskip("peft")

import torch  # noqa: E402

from satnav_gym.baselines.vlm import load_model  # noqa: E402
from tests.support.tiny_vlm import tiny_vlm  # noqa: E402


def test_an_adapter_is_merged_into_its_base(tiny, tmp_path):
    ids, (model, _) = torch.arange(10, 20)[None], load_model(tiny, "cpu")
    plain = model(ids).logits
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    loaded = load_model(tmp_path, "cpu")[0](ids).logits
    assert torch.allclose(loaded, adapted(ids).logits, atol=1e-5) and not torch.allclose(loaded, plain, atol=1e-3)


def test_a_cpu_gets_float32_and_whole_frames_unless_told_otherwise(tmp_path):
    model, processor = tiny_vlm()
    processor.image_processor.do_image_splitting = True
    model.bfloat16().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, processor = load_model(tmp_path, "cpu")
    assert (model.dtype, processor.image_processor.do_image_splitting) == (torch.float32, False)
    settings = {"do_image_splitting": True, "size": {"longest_edge": 8}, "max_image_size": {"longest_edge": 8}}
    settings |= {"image_seq_len": 1}
    model, processor = load_model(tmp_path, "cpu", "bfloat16", settings)
    assert (model.dtype, processor.image_processor.do_image_splitting) == (torch.bfloat16, True)
    assert (processor.image_processor.size["longest_edge"], processor.image_seq_len) == (8, 1)


def test_mistakes_are_named(tiny, tmp_path):
    with pytest.raises(ConfigError, match=r"no setting splitting; it has .*image_seq_len"):
        load_model(tiny, processor={"splitting": 4})
    for settings in ({"image_seq_len": 5}, {"image_mean": "grey"}):
        with pytest.raises(ConfigError, match="cannot read a frame with these settings"):
            load_model(tiny, processor=settings)
    with pytest.raises(ConfigError, match="dtype cannot be 'half'"):
        load_model(tiny, dtype="half")
    with pytest.raises(ConfigError, match="cannot load an image-text-to-text model"):
        load_model(tmp_path)
    with pytest.raises(ConfigError, match="no such folder"):
        load_model(tmp_path / "missing")
