"""The `text` key, which finds copies, near copies and shared passages of texts.

`normalizing`, `shingles` and `minhash` work on one block. `near_copies` and `passages` pass over
whole tables. This key runs tasks of its own, so it lies above `_engine` and not in `_keys`.
"""
