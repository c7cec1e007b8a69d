from .defects import train_defect_classifier as train_defect_classifier
from .head import HeadPlan as HeadPlan
from .model_packs import save_or_use_pack as save_or_use_pack
from .model_packs import train_pack as train_pack
from .model_packs import train_sface_kit as train_sface_kit
from .sketch import train_sketch_model as train_sketch_model
from .voice import train_voice_model as train_voice_model
