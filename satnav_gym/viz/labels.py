"""How measures are named and written for people."""

_NAMES = {"spl": "SPL", "ndtw": "nDTW", "sdtw": "SDTW"}
IN_METRES = ("distance_to_goal", "path_length")


def measure_label(name: str) -> str:
    return _NAMES.get(name, name.replace("_", " ").capitalize())


def measure_text(name: str, value: float) -> str:
    return f"{value:.1f} m" if name in IN_METRES else f"{value:.2f}"
