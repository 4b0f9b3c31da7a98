"""Whole fits: splitting the rows, searching and selecting a model.

- `fitting`: one fit with its options and checkpoint, and its test score or cross-validation.
- `base`: what all scikit-learn estimators share. `regressor` adds numeric targets and predictions.
- `classifier`, `classifier_fitting` and `class_tables`: the counterparts for a target of labels.
- `transformer`: a fitted formula's terms as features.
- `tables`: the columns of a table file as a dataset, and the result of `cgpkit fit`.
"""
