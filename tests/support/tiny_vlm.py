"""A small image-text-to-text model with random weights, and its processor. Nothing is downloaded."""

import tokenizers
import torch
import transformers

from satnav_gym.chat import load_chat

PAD, START, END = "<|pad|>", "<|im_start|>", "<|im_end|>"
IMAGE_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for block in message.content %}"
    "{{ block.text if block.type == 'text' else '<image>' }}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tiny_processor(image_px=16, patch_px=8, texts=(), tools=False):
    """Each word of the default prompt and of `texts` is one token; other text is spelled in bytes.

    With `tools`, the chat template is one that TRL can write and parse tool calls in.
    """
    prompt = [block.get("text", "") for block in load_chat().prompt("").messages[0]["content"]]
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        [*prompt, *texts, "forward", "left", "right", "stop", " right stop", "user", "assistant"],
        min_frequency=1,
        show_progress=False,
        special_tokens=[PAD, START, END, *IMAGE_TOKENS],
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()), pad_token=PAD, eos_token=END
    )
    template = CHAT_TEMPLATE
    if tools:
        from trl import chat_template_utils as templates

        template = templates.qwen3_vl_chat_template.replace("<|vision_start|><|image_pad|><|vision_end|>", "<image>")
        tokenizer.response_template = templates.qwen3_template
    edge = {"longest_edge": image_px}
    images = transformers.Idefics3ImageProcessorPil(size=edge, max_image_size=edge, do_image_splitting=False)
    return transformers.Idefics3Processor(images, tokenizer, (image_px // patch_px) ** 2, template)


def tiny_vlm(image_px=16, patch_px=8, width=32, layers=1, vision=None, merged=1, seed=0, **processor_settings):
    """An Idefics3 model, SmolVLM's architecture, and its processor. Frames are scaled to `image_px`.

    `vision` has settings of the vision encoder, and a square of `merged` by `merged` patches becomes one token.
    """
    processor = tiny_processor(image_px, patch_px * merged, **processor_settings)
    tokenizer = processor.tokenizer
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4}
    config = transformers.Idefics3Config(
        vision_config=sizes | {"num_hidden_layers": 1, "image_size": image_px, "patch_size": patch_px} | (vision or {}),
        text_config=sizes | ids | {"model_type": "llama", "num_hidden_layers": layers, "vocab_size": len(tokenizer)},
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=merged,
    )
    torch.manual_seed(seed)
    return transformers.Idefics3ForConditionalGeneration(config), processor


def save_tiny_vlm(folder, **settings):
    """A folder that `from_pretrained`, `policy.path=` and `model.name=` take."""
    for part in tiny_vlm(**settings):
        part.save_pretrained(folder)
    return folder
