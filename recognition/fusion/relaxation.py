"""Calibrating the probabilities of people who were enrolled from one photo, or a few.

A face score holds a margin for impostors who share a camera with the samples. Separate photos
seldom have such impostors, so the margin would make their probabilities far too low. It is left
out of odds that are too low for a name, and a name still has to clear all of it.
"""

import numpy as np

from recognition.arrays import Floats
from recognition.fusion.parameters import FaceTableKind, Parameters

# Relaxed odds approach this fraction of the threshold's: 93 % under a threshold of 95 %.
_MAX_ODDS_FRACTION = 0.7
_MAX_THRESHOLD = 0.95  # a stricter threshold leaves the probabilities as they are


def compute_relaxation(log_odds: Floats, margins: Floats, parameters: Parameters) -> Floats:
    """Return the (..., P) log-odds to add to the face's contribution, from 0 up to the margin.

    `log_odds` (..., P) are each person's against unknown, from all cues. `margins` hold their
    `PersonNodes.relaxable_margin`. People with equal margins keep their odds against each other.
    """
    is_calibrated = parameters.face_table is FaceTableKind.DIRECT
    threshold = min(parameters.threshold, _MAX_THRESHOLD)
    if not (is_calibrated and parameters.criterion.is_probability and threshold):
        return np.zeros(log_odds.shape)
    weighted_margins = margins * parameters.weights["face"]
    max_log_odds = np.log(_MAX_ODDS_FRACTION * threshold / (1 - threshold))
    ratios = log_odds + weighted_margins - max_log_odds
    excess = np.logaddexp.reduce(ratios, axis=-1, keepdims=True, initial=0)
    return np.maximum(weighted_margins - excess, 0)
