"""Definitions of the panels' terms, for their tooltips."""

import html

from recognition import BUILT_IN_CUES

GLOSSARY = {
    # The decision
    "posterior": "The probability of each answer once every cue has been weighed.",
    "unknown": "Anyone who is not enrolled. It is the answer whenever no name is sure enough.",
    "log-odds": "The logarithm of how much likelier one answer is than another. They add up: "
    "0 is even, +3 is 20 to 1, and −3 is 1 to 20.",
    "threshold": "The least that a name needs. The face must also reach the face floor, "
    "so that other cues never name a face that does not fit.",
    "quality of estimation": "The lead of the likeliest answer over the next, times the number of "
    "possible answers. The published presets compare it with their threshold.",
    "history": "The posterior over time. Dashed curves are What if's. The ticks below mark changed "
    "answers and mistakes, and upright lines corrections and changes. Click to go there.",
    "miss": "A frame in which someone who should be named was not.",
    "false name": "A frame in which a face was given another person's name.",
    # The network
    "identity": "Who this is: the one parent of every cue in the Bayesian network.",
    "prior": "The odds before looking. By default unknown outweighs everyone who is enrolled.",
    **{cue.name: cue.description for cue in BUILT_IN_CUES},
    "evidence now": "What was measured in this frame, with its uncertainty.",
    "learnt likelihood": "What the network expects of this person, from details and meetings.",
    "table": "The probability of each state of a cue for each identity. A row sums to 1, and "
    "neighbouring states are added up where there are many.",
    "confirmation": "Saying who a face is adds that moment's evidence to the person's row.",
    # The graph
    "propagation": "Unlabelled faces repeatedly take the weighted mean of their neighbours. "
    "Recognition does not iterate: it solves for the end result directly.",
    "this face": "The selected face. It has no label, and takes the mean of its neighbours'.",
    "face score": "The log-odds of the weight that flows to the person against that to unknown.",
    "edge": "It weighs the likelihood ratio that its two ends show one person. Thicker is heavier.",
    "harmonic value": "The share of a node's weight that ends with the person rather than unknown.",
    "template": "The mean of the person's samples. It carries their name.",
    "sample": "A face that was enrolled or confirmed. It carries the person's name.",
    "negative": "One of the 20 nearest among the engine's faces of people who are not enrolled.",
    "regularizer": "γ, an edge of weight 1 from every face to unknown. A name has to outweigh it.",
    "rejected": "A stored face that someone said is not this person. It leads to unknown.",
    "companion": "A face that was seen beside this person, so it is someone else's.",
    "child": "More weight to unknown, because every engine finds small children alike.",
    "support": "A stranger who resembles this person, and draws similar faces towards unknown.",
    "recent": "A face of the last minute, with no label. It can carry a name a little way.",
    "earlier": "What this past frame was judged with and the graph no longer holds: the recent "
    "faces of that moment, or a gallery that has been edited since.",
    "supposed": "The difference that What if makes to the face score.",
    "similarity": "The cosines among the person's samples. The last row is this face.",
    "cosine": "How alike two faces are, up to 1 for the same picture.",
    # The features
    "landmarks": "The points of the face mesh. The eyes, nose and mouth among them align the face.",
    "aligned face": "The face turned and scaled, so that eyes, nose and mouth are always in place.",
    "filters": "Small patterns that PCA found in patches of faces: edges, ridges and corners.",
    "responses": "How strongly each place matches a filter: light for, dark against.",
    "codes": "The signs of the second filters' responses, as one binary number for each pixel. "
    "Signs change little with the light.",
    "histograms": "How often each code occurs in each small block of the face.",
    "metric": "The model that was trained to give two pictures of one person similar numbers.",
    "embedding": "The numbers that stand for a face. Similar faces have similar ones.",
    "fit": "Each place's part of the face score, less what a name needs. Any two faces agree "
    "somewhat, so a place counts for the person only where it does better than a stranger may.",
}

_TITLES = {
    "sample": "samples",
    "negative": "negatives",
    "regularizer": "regularizer γ",
    "companion": "seen beside",
    "child": "child's margin",
    "support": "look-alikes",
    "recent": "recent faces",
    "earlier": "at the time",
    "supposed": "what if",
}


def get_term_title(term: str) -> str:
    """Return the label under which views show the glossary key `term`."""
    return _TITLES.get(term, term)


def format_term_tooltip(term: str, detail: str = "") -> str:
    """Return the rich-text tooltip for the glossary key `term`.

    `detail` is appended as escaped plain text, so it may contain a person's name.
    """
    title = get_term_title(term)
    detail_html = f"<br>{html.escape(detail)}" if detail else ""
    return f"<p><b>{title[0].upper()}{title[1:]}.</b> {GLOSSARY.get(term, '')}{detail_html}</p>"
