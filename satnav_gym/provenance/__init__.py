"""What an output folder was made from. `evaluate`, `export` and `train` store it, and check it before they resume."""

from satnav_gym.provenance.record import (
    PROVENANCE,
    Difference,
    PolicyRecord,
    Provenance,
    check_folder,
    read_provenance,
    refusal,
)

__all__ = ["PROVENANCE", "Difference", "PolicyRecord", "Provenance", "check_folder", "read_provenance", "refusal"]
