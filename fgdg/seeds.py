"""Seeds for each random choice, all derived from the run's one seed.

A choice that has its own seed does not depend on what was drawn before it. That is why a resumed run, a run with
figures and a run with other loader workers all end with the same weights.
"""

import hashlib
import os


def run_seed() -> int:
    """The seed given to Lightning's `seed_everything`, or 0 if there was none."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def derive(*parts: int | str) -> int:
    """A 63-bit seed that depends on every part, as in `derive(seed, "order", epoch)`."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1
