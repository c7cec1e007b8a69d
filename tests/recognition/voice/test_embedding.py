import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from recognition.voice.embedding import DiagonalGMM


@given(st.integers(0, 1000))
def test_gmm_posteriors_follow_bayes_rule(seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(4))
    means = rng.normal(size=(4, 3))
    deviations = rng.uniform(0.3, 2, (4, 3))
    points = rng.normal(0, 2, (10, 3))
    log_joint = np.log(weights) + norm.logpdf(points[:, None], means, deviations).sum(axis=2)
    posteriors = DiagonalGMM(weights, means, deviations**2).compute_posteriors(points)
    assert posteriors == pytest.approx(softmax(log_joint, axis=1), abs=1e-9)


def test_gmm_fit_recovers_two_clusters():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(-4, 1, (1000, 2)), rng.normal(4, 2, (3000, 2))])
    mixture = DiagonalGMM.fit(points, component_count=2, max_iterations=40)
    order = mixture.weights.argsort()
    assert mixture.weights[order] == pytest.approx([0.25, 0.75], abs=0.01)
    assert mixture.means[order, 0] == pytest.approx([-4, 4], abs=0.1)
    assert mixture.variances[order, 0] == pytest.approx([1, 4], rel=0.1)
