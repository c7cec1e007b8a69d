"""PCANet's block histograms for a whole batch, on any device."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcanet.network import PCANet
from recognition.engines.network import BLACK_OFFSET, BLOCK_SIZE, INPUT_SIZE

_FILTER_SIZE = 5
_FIRST_FILTER_COUNT = 8
_SECOND_FILTER_COUNT = 5
_BIN_COUNT = 2**_SECOND_FILTER_COUNT
CHANNEL_COUNT = _FIRST_FILTER_COUNT * _BIN_COUNT
_CPU_CHUNK_SIZE = 4  # faces whose maps fit a processor's cache


def preprocess_faces(faces: Tensor) -> Tensor:
    """Convert (N, 1, 112, 112) gray values from 0 to 255 to PCANet's (N, 1, 96, 96) input."""
    resized = functional.interpolate(faces.float(), INPUT_SIZE, mode="bilinear")
    logarithm = (resized + BLACK_OFFSET).log()
    return logarithm - logarithm.mean((2, 3), keepdim=True)


class BlockHistograms(nn.Module):
    """`PCANet.block_counts` in PyTorch. The filters are fitted once, and get no gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Buffer(torch.zeros(_FIRST_FILTER_COUNT, _FILTER_SIZE, _FILTER_SIZE))
        self.second = nn.Buffer(torch.zeros(_SECOND_FILTER_COUNT, _FILTER_SIZE, _FILTER_SIZE))

    def fit(self, images: Tensor) -> None:
        """Learn the filters from (N, 1, H, W) `images` in main memory."""
        pcanet = PCANet(_FILTER_SIZE, _FIRST_FILTER_COUNT, _SECOND_FILTER_COUNT)
        pcanet.fit(images[:, 0].numpy())
        self.first.copy_(torch.from_numpy(pcanet.first_bank_))
        self.second.copy_(torch.from_numpy(pcanet.second_bank_))

    def forward(self, images: Tensor) -> Tensor:
        """Convert (N, 1, H, W) `images` to (N, `CHANNEL_COUNT`, H / 4, W / 4) counts."""
        chunks = images.split(_CPU_CHUNK_SIZE if images.is_cpu else len(images))
        # Reduced precision would flip the signs of responses near zero.
        with (
            torch.autocast(images.device.type, enabled=False),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            counts = torch.cat([self._count_codes(chunk) for chunk in chunks])
        return counts.flatten(3).permute(0, 3, 1, 2)

    def _count_codes(self, images: Tensor) -> Tensor:
        maps = functional.conv2d(images, self.first[:, None], padding="same")
        maps = maps.contiguous(memory_format=torch.channels_last)
        codes = torch.zeros_like(maps)
        for kernel in self.second:
            kernels = kernel.expand(_FIRST_FILTER_COUNT, 1, -1, -1)
            response = functional.conv2d(maps, kernels, padding="same", groups=_FIRST_FILTER_COUNT)
            codes = response.gt_(0).add_(codes, alpha=2)
        blocks = codes.unfold(2, BLOCK_SIZE, BLOCK_SIZE).unfold(3, BLOCK_SIZE, BLOCK_SIZE)
        blocks = blocks.permute(0, 2, 3, 1, 4, 5).flatten(4).long()
        counts = images.new_zeros(*blocks.shape[:4], _BIN_COUNT)
        return counts.scatter_add_(4, blocks, images.new_ones(()).expand(blocks.shape))
