"""Infer from the name of a part or side whether it is for training, validation or testing."""

from __future__ import annotations

import re

ROLES = ("train", "validation", "test")
_WORDS = ("train(ing)?", "val(id(at(ion|e))?)?|dev", "test(ing)?|holdout")


def role_of(name: str) -> str | None:
    """Return the role that a name mentions, or None if it mentions none or several.

    >>> role_of("data/X_train.csv"), role_of("dev"), role_of("train_test"), role_of("contest")
    ('train', 'validation', None, None)
    """
    words = re.split(r"[^a-z]+", name.lower().rstrip("/").rpartition("/")[2])
    pairs = zip(ROLES, _WORDS, strict=True)
    found = [role for role, said in pairs if any(re.fullmatch(said, word) for word in words)]
    return found[0] if len(found) == 1 else None
