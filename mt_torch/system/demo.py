"""A small system from the phrasebook that ships with the package."""

from mt_torch.corpus.phrasebook import read_phrasebook
from mt_torch.errors import StrPath
from mt_torch.kernels.devices import Device
from mt_torch.system.settings import TrainingSettings
from mt_torch.system.training import TrainingReport, train_system

# None of these is in the phrasebook.
SENTENCES = [
    "Where is the nearest bus stop, please?",
    "I would like a room with a balcony for three nights.",
    "My wife has lost her passport.",
    "What time does the museum open tomorrow?",
    "Is there a good restaurant near the station?",
    "We are looking for a pharmacy.",
]


def train_demo(output: StrPath, device: Device = "auto", overwrite: bool = False) -> TrainingReport:
    settings = TrainingSettings("en", "fr", lm_order=3)
    return train_system(read_phrasebook(), output, settings, device=device, overwrite=overwrite)
