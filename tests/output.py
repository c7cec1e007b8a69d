def remove_litert_log(stderr):
    """Remove the line that LiteRT prints once in each process, and has no switch for."""
    return stderr.replace("INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n", "")
