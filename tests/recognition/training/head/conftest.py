import numpy as np
import pytest

from recognition.engines.network import align_gray_face
from recognition.fitting.datasets import FaceLocator, list_labeled_images
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from tests.synthetic import write_synthetic_dataset


@pytest.fixture(scope="session")
def located_faces(tmp_path_factory):
    """Four people with three photos each."""
    directory = write_synthetic_dataset(tmp_path_factory.mktemp("head"), 4, 3)
    return FaceLocator(FeatureCache()).locate(list_labeled_images(directory), ignore_progress)


@pytest.fixture(scope="session")
def pixels(located_faces):
    import torch

    gray = np.array([align_gray_face(face.load_crop()) for face in located_faces])
    return torch.from_numpy(gray)[:, None]


@pytest.fixture(scope="session")
def edgeface_path(tmp_path_factory):
    """EdgeFace's smallest architecture with random weights, saved as its authors do."""
    import timm
    import torch

    torch.manual_seed(0)
    backbone = timm.create_model("edgenext_xx_small", num_classes=512)
    path = tmp_path_factory.mktemp("teacher") / "edgeface.pt"
    torch.save(backbone.state_dict(prefix="model."), path)
    return path
