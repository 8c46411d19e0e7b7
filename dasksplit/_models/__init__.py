"""Fits, searches and scores models without collecting the data.

A `Problem` names the columns and turns `cv` into `Folds`, whose feeds deliver `Rows` with a role in
each split. A `Trainer` fits the candidates' stages on them, in passes that all splits and
candidates share, and leaves the models on the workers, where `scoring` finds them.

It may import `_splitters` and what lies below, and scikit-learn once it is used.
"""
