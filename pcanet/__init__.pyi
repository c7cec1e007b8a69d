from .filters import FilterBanks as FilterBanks
from .network import PCANet as PCANet
