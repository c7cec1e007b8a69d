import os

# The test processes occupy every core, so these libraries' thread pools would only busy-wait.
# They read the variables on import, which `conftest.py` triggers.
THREAD_LIMITS = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
os.environ.update(THREAD_LIMITS)
