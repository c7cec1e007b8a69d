"""The cues of the Bayesian network, each declared once.

The network, the JSON, the CSV, recordings, What if and the panels read these declarations, from
`Parameters.cues`. It holds `BUILT_IN_CUES`, and those that `Recognizer.add_cue` has stored.

They are plain data, so that the command line can list them without loading NumPy.
"""
