"""A route's cues as English, a sentence for each."""

from collections.abc import Iterable, Mapping
from random import Random

from satnav_gym.worlds.routes.route import Cue

ORDINALS = ("first", "second", "third", "fourth", "fifth")
NUMBERS = ("one", "two", "three", "four", "five")

Templates = Mapping[str, tuple[str, ...]]

# "It" may stand only for the one noun in its own sentence.
TEMPLATES: Templates = {
    "follow_edge": (
        "Follow the edge of the {area} {sense}, keeping the {area} on your {side}.",
        "Keep the {area} on your {side} and fly {sense} along its boundary.",
        "You are at the edge of the {area}. Trace its outline {sense}, with the {area} to your {side}.",
        "With the {area} on your {side}, work your way {sense} around it.",
    ),
    "follow_side": (
        "Follow the edge of the {area}, keeping the {area} on your {side}.",
        "Keep the {area} on your {side} and fly along its boundary.",
        "You are at the edge of the {area}. Trace its outline, with the {area} to your {side}.",
    ),
    "close_loop": (
        "Stop when you are back where you started.",
        "Complete one full lap and stop at your starting point.",
        "Go all the way around, and finish where you began.",
    ),
    "overrun_loop": (
        "Complete one full lap, then carry on past your starting point.",
        "Go all the way around and continue into a second lap.",
        "When you are back where you started, keep going the same way.",
    ),
    "start_above": (
        "You start above the {landmark}.",
        "The {landmark} is beneath you.",
        "Set off from the {landmark}.",
    ),
    "fly_to": (
        "Fly straight ahead for {metres} m to the {landmark}.",
        "Hold your heading until you are over the {landmark}, {metres} m away.",
        "Go forward {metres} m, which brings you to the {landmark}.",
        "Head straight on until the {landmark} is below you.",
    ),
    "fly_until": (
        "Fly straight ahead to the {landmark}.",
        "Hold your heading until you are over the {landmark}.",
        "Head straight on until the {landmark} is below you.",
    ),
    "turn_by": (
        "When that leg ends, turn {side} by {degrees} degrees.",
        "After that leg, turn {degrees} degrees to the {side}.",
        "At the end of that leg, make a {side} turn of {degrees} degrees.",
    ),
    "stop_above": ("Stop above the {landmark}.", "Your goal is the {landmark}.", "End the flight over the {landmark}."),
    "start_over": (
        "You start above the {way}.",
        "The {way} runs beneath you.",
        "Begin over the {way}, facing along it.",
    ),
    "follow": ("Follow the {way}.", "Continue along the {way}.", "Stay above the {way}."),
    "follow_straight": (
        "Follow the {way}, going straight on at every junction.",
        "Stay on this {way}, and take no side turning.",
        "Continue along the {way}, straight through any junction.",
    ),
    "follow_to_end": (
        "Follow the {way} to its end, at a T-shaped junction.",
        "Fly along the {way} until it ends at a T-shaped junction.",
    ),
    "straight_to_end": (
        "Take no side turning, and follow the {way} to its end, at a T-shaped junction.",
        "Go straight on along the {way} until it ends at a T-shaped junction.",
    ),
    "until_beside": (
        "Keep going until the {landmark} is directly to your {side}.",
        "Go as far as the {landmark} on your {side}.",
    ),
    "turn_next": ("Then take the next road on the {side}.", "After that, turn {side} into the next road on that side."),
    "stop_at": ("Stop over that {place}.", "That {place} is your goal.", "End the flight above that {place}."),
    "follow_to": (
        "Follow the {way} to the {nth} {place}.",
        "Fly along the {way} until you reach the {nth} {place}.",
        "Stay above the {way} as far as the {nth} {place}.",
    ),
    "follow_to_crossroads": (
        "Follow the {way} to the {nth} junction, a crossroads.",
        "Fly along the {way} until you reach the {nth} junction, which is a crossroads.",
    ),
    "follow_past": (
        "Follow the {way} past {count} {place}{s}.",
        "Stay with the {way}, going straight on through {count} {place}{s}.",
        "Continue along the {way} and leave {count} {place}{s} behind you.",
    ),
    "turn": ("At the {place}, turn {side}.", "Make a {side} turn at that {place}.", "Turn {side} at that {place}."),
    "turn_onto": (
        "At the {place}, turn {side} to join the {way}.",
        "Make a {side} turn at that {place} and pick up the {way}.",
        "Turn {side} at the {place}, onto the line of the {way}.",
    ),
    "pass": (
        "You will pass the {landmark} on your {side}.",
        "Look out for the {landmark} on your {side}, and keep going.",
        "Carry on past the {landmark} to your {side}.",
    ),
    "pass_on_the_way": (
        "On the way you pass the {landmark} on your {side}.",
        "Before you get there, you will see the {landmark} to your {side}.",
        "That takes you past the {landmark} on your {side}.",
    ),
    "stop_beside": (
        "Stop when the {landmark} is directly to your {side}.",
        "Finish level with the {landmark} on your {side}.",
        "Your goal is the point where you draw alongside the {landmark} on your {side}.",
    ),
    "stop_after": (
        "Stop about {metres} m further along from {mark}.",
        "Your goal is about {metres} m along the way, counting from {mark}.",
        "Finish when you have covered about {metres} m since {mark}.",
    ),
    "approach": (
        "Fly to the {landmark} and stop above it.",
        "Go to the {landmark}.",
        "Stop over the {landmark}.",
    ),
    "go": (
        "Fly straight ahead for {metres} m.",
        "Go forward {metres} m.",
        "Hold your heading for {metres} m.",
        "Cover {metres} m in a straight line.",
    ),
    "turn_here": (
        "Turn {side} by {degrees} degrees.",
        "Then turn {degrees} degrees to the {side}.",
        "Make a {side} turn of {degrees} degrees.",
    ),
    "stop_here": ("Stop there.", "That is your goal.", "End the flight at that point."),
}


def describe(cues: Iterable[Cue], rng: Random, templates: Templates = TEMPLATES) -> str:
    """An instruction, with one of its templates chosen for each cue.

    >>> describe([Cue("follow_past", {"way": "river", "place": "bridge", "count": 2})], Random(1))
    'Follow the river past two bridges.'
    """
    return " ".join(rng.choice(templates[cue.kind]).format_map(_in_words(cue)) for cue in cues)


def _in_words(cue: Cue) -> dict[str, str | float]:
    words: dict[str, str | float] = dict(cue.facts)
    if isinstance(nth := words.get("nth"), int):
        words["nth"] = ORDINALS[nth - 1]
    if isinstance(count := words.get("count"), int):
        words |= {"count": NUMBERS[count - 1], "s": "" if count == 1 else "es" if words["place"] == "overpass" else "s"}
    for key in words.keys() & {"metres", "degrees"}:
        words[key] = f"{words[key]:g}"
    return words
