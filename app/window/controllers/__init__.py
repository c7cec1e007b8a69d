"""One controller for each feature of the window. `MainController` wires them together."""
