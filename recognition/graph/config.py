"""The hyperparameters of the similarity graph. Its regularizer γ is in `SimilarityConfig`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class GraphConfig:
    """Which nodes the graph has, and how its edges are weighted."""

    # Edges to labeled nodes.
    shortlist_size: int = 12  # people that a face has edges to; the rest are too far to matter
    # From this many people, a stream's face keeps its shortlist while it remains a near-duplicate
    # of the face that selected it. Only distant people would differ, and they change every frame.
    min_people_to_reuse_shortlists: int = 500
    # Fraction of a person's edge weight. The template dominates, and an atypical sample still has
    # an edge of its own.
    template_weight: float = 0.7
    # A rejection is evidence against one person only. At this multiple of their edge weight it
    # leaves them 2 %, and more would only suppress the face's true identity.
    max_rejection_ratio: float = 50.0
    mask_unsupported_samples: bool = True  # a batch's sample that no other supports has no edge
    min_batch_size: int = 3  # samples; of two that differ, neither is the outlier
    mask_defective_samples: bool = True  # only the first release stored any

    # Graph search: the template weight and penalty of least loss, for each person. This and the
    # support nodes are part of the published method, but add nothing on webcams or albums.
    use_search: bool = False
    search_template_weights: tuple[float, ...] = (0.95, 0.3)  # tried besides `template_weight`
    search_penalties: tuple[float, ...] = (0.5, 1.0, 2.0)  # log-odds, tried besides 0
    search_impostor_count: int = 64  # the nearest; the rest weigh too little to change the loss
    # In missed genuine faces, for each impostor: 100 times a fraction of 1,500. A smaller pack's
    # impostors count no more, or one chance similarity would decide.
    false_accept_cost: float = 100 / 1500
    change_cost: float = 0.03  # a few samples are weak evidence, so the default is preferred

    # Support nodes: the model pack's impostors who are nearest to a person.
    use_support_nodes: bool = False
    support_node_count: int = 12  # more lie too far from the person to affect an accepted face
    support_unknown_ratio: float = 2.0  # they stay at odds of 1 to 2, however well they fit

    # Edges between unlabeled nodes.
    neighbor_count: int = 3  # each adds its own γ. On batches from LFW, 3 beat 2, 5 and 8
    min_edge_weight: float = 0.1  # times γ. ε, as in Kveton et al.: a lighter edge is no edge
    # Against γ, the heaviest edge sets how far a label propagates. In units of the prior's odds, it
    # is ten times the odds needed to accept, so a chain of a few such edges exhausts it.
    max_edge_weight: float = 200.0
    # In log-odds. These edges only average scores that hold the margin, so they need less reserve.
    edge_margin_reduction: float = 1.0
    # A face that matches no stored sample gets only light edges, so a label cannot drift.
    limit_edges_by_fit: bool = True
    # Among a thousand photos of someone, a few resemble any impostor, so each counts less.
    discount_large_clusters: bool = True
    fade_margin_in_clusters: bool = True  # as it fades for a template of separate photos

    # A stream's recent faces.
    max_recent_faces: int = 128  # factorizing so many takes about a millisecond
    max_recent_age_seconds: float = 60.0  # for a face that is not seen again: the timeline's minute
    initial_radius: float = 0.35  # between unit vectors; closer faces show an unchanged pose
    radius_growth: float = 1.5  # when the centers run out (Valko et al., 2010)
    max_cannot_link_faces: int = 32  # per person: enough for a full room. 0 disables them
    skip_duplicate_faces: bool = True  # one face twice in a frame, as in a mirror, is not added
