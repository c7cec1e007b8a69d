"""Qt and pyqtgraph views. They draw results and emit signals, and compute nothing."""
