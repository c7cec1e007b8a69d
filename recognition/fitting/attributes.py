"""Fitting the gender and age estimator of a model pack."""

import numpy as np
import scipy.linalg
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

from recognition.arrays import Floats, Ints
from recognition.engines.attributes import AttributeEstimator
from recognition.fitting.augmentation import Examples

_MIN_LABELED_COUNT = 300
_AGE_THRESHOLDS_YEARS = np.array([3, 10, 17, 25, 35, 45, 55, 65, 80])
_AGE_SCALE_YEARS = 20  # of the MLP's target
_FOLD_COUNT = 4


def fit_attribute_estimator(
    examples: Examples, ridge_alpha: float = 3.0
) -> AttributeEstimator | None:
    """Fit ridge readouts for gender and for "older than" several ages, then a small MLP on them.

    The MLP is fitted on out-of-fold readouts, because it will be applied to unseen people.
    `examples` must be centered. `ridge_alpha` is relative to a feature's mean sum of squares.
    Returns None if too few have labels, or all have one gender.
    """
    female = np.array([image.female for image in examples.images], float)
    age = np.array([image.age for image in examples.images], float)
    has_gender = ~np.isnan(female)
    has_age = ~np.isnan(age)
    if (has_gender & has_age).sum() < _MIN_LABELED_COUNT or len(set(female[has_gender])) < 2:
        return None
    folds = examples.labels % _FOLD_COUNT
    gender_targets = 2 * female[:, None] - 1
    age_targets = np.tanh((age[:, None] - _AGE_THRESHOLDS_YEARS) / (2 + _AGE_THRESHOLDS_YEARS / 8))
    readouts = np.concatenate(
        [
            _fit_ridge(examples.vectors[mask], targets[mask], folds[mask], ridge_alpha)
            for targets, mask in ((gender_targets, has_gender), (age_targets, has_age))
        ],
        axis=2,
    )

    vectors = examples.vectors[:, :2]  # the original and, if there is one, its first copy
    out_of_fold = np.empty((*vectors.shape[:2], readouts.shape[-1]))
    for fold in range(_FOLD_COUNT):
        out_of_fold[folds == fold] = vectors[folds == fold] @ readouts[fold]
    inputs = out_of_fold.reshape(-1, out_of_fold.shape[2])
    female, age, has_gender, has_age = (
        np.repeat(column, vectors.shape[1]) for column in (female, age, has_gender, has_age)
    )
    classifier = LogisticRegression(class_weight="balanced")
    classifier.fit(inputs[has_gender], female[has_gender])
    regressor = MLPRegressor(hidden_layer_sizes=(24,), alpha=0.01, max_iter=500, random_state=0)
    regressor.fit(
        inputs[has_age],
        age[has_age] / _AGE_SCALE_YEARS,
        sample_weight=_compute_age_weights(age[has_age]),
    )

    # The gender logit passes through the hidden layer unchanged, as relu(x) − relu(−x).
    gender_weights = np.r_[classifier.coef_[0], classifier.intercept_]
    age_weights = np.vstack([regressor.coefs_[0], regressor.intercepts_[0]])
    hidden = np.column_stack([gender_weights, -gender_weights, age_weights])
    output = np.zeros((hidden.shape[1] + 1, 2))
    output[:2, 0] = 1, -1
    output[2:, 1] = _AGE_SCALE_YEARS * np.r_[regressor.coefs_[1][:, 0], regressor.intercepts_[1]]
    return AttributeEstimator(
        *(array.astype(np.float32) for array in (readouts[-1], hidden, output))
    )


def _fit_ridge(vectors: Floats, targets: Floats, folds: Ints, alpha: float) -> Floats:
    """Return (folds + 1, D, targets) weights: without each fold in turn, then on all the data."""
    _, copy_count, feature_count = vectors.shape
    grams: list[Floats] = []
    products: list[Floats] = []
    for fold in range(_FOLD_COUNT):
        rows = vectors[folds == fold].reshape(-1, feature_count)
        fold_targets = np.repeat(targets[folds == fold] - targets.mean(axis=0), copy_count, axis=0)
        grams.append(rows.T @ rows)
        products.append(rows.T @ fold_targets.astype(np.float32))
    total_gram: Floats = np.stack(grams).sum(axis=0)
    total_product: Floats = np.stack(products).sum(axis=0)
    identity = np.eye(feature_count, dtype=np.float32)
    penalty = identity * alpha * np.trace(total_gram) / feature_count / copy_count
    exclusions: list[tuple[Floats | int, Floats | int]] = [
        *zip(grams, products, strict=True),
        (0, 0),
    ]
    weights = []
    for excluded_gram, excluded_product in exclusions:
        factor = scipy.linalg.cho_factor(total_gram - excluded_gram + penalty)
        weights.append(scipy.linalg.cho_solve(factor, total_product - excluded_product))
    return np.stack(weights)


def _compute_age_weights(age: Floats) -> Floats:
    """Reweight `age` (years) to the distribution of laptop users: mostly adults of working age."""
    decade = np.minimum(age // 10, 8).astype(int)
    # Children count for more than their share, because their margin depends on the estimate.
    target_fractions = np.array([8, 10, 26, 24, 17, 11, 6, 3, 1]) / 100
    return target_fractions[decade] * len(age) / np.bincount(decade)[decade]
