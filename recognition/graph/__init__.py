"""The similarity graph of faces, whose harmonic solution is the face score.

Enrolled samples are labeled with their person, and the model pack's negatives and rejected faces
with "unknown". Probes, recent faces and support nodes are unlabeled. An edge's weight is the
likelihood ratio that both nodes show one person, so the harmonic odds are a likelihood ratio too.
"""
