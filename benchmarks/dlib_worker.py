"""The dlib worker. It runs in the environment of face_recognition, without Minuteface.

Each input line is the JSON list [image path, upsample count]. Each output line is a JSON object
with the seconds from file to encodings, the image shape, and every face's box and encoding.
"""

import json
import sys
import time

import face_recognition

for line in sys.stdin:
    path, upsample_count = json.loads(line)
    start_time = time.perf_counter()
    image = face_recognition.load_image_file(path)
    boxes = face_recognition.face_locations(image, upsample_count)
    encodings = face_recognition.face_encodings(image, boxes)
    response = {"seconds": time.perf_counter() - start_time, "shape": image.shape, "boxes": boxes}
    response["encodings"] = [encoding.tolist() for encoding in encodings]
    print(json.dumps(response), flush=True)
