"""The command line, the main window and their wiring to devices and threads."""

import os

# OpenCV reads these when it is imported.
# Without this, opening a camera on Windows takes up to 20 s.
os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")
# Its threads would spin between calls: on two cores, a tenth more processor time for 4 % of speed.
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
# Our own errors name the cause; OpenCV's, as when a camera fails, would only add noise.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
# NumPy and OpenCV each load an OpenBLAS, whose idle threads would spin for 2**28 cycles at launch.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
