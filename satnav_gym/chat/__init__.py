"""The chat format that evaluation, training and exports share. It imports no model library."""

from satnav_gym.chat.card import ModelCard, read_card, write_card
from satnav_gym.chat.conversation import Conversation
from satnav_gym.chat.format import ChatFormat, Prompt, Turn, load_chat
from satnav_gym.chat.settings import ChatSettings, ChatSource, read_chat

__all__ = [
    "ChatFormat",
    "ChatSettings",
    "ChatSource",
    "Conversation",
    "ModelCard",
    "Prompt",
    "Turn",
    "load_chat",
    "read_card",
    "read_chat",
    "write_card",
]
