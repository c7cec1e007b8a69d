"""Why the recognizer said what it said: everything the window's panels draw, with no Qt."""
