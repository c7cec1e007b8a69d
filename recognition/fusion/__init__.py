"""MMIBN, the multi-modal incremental Bayesian network of Irfan et al. (2021)."""
