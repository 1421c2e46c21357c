"""How the neural model is trained. Importing this does not load torch."""

from mt_torch.errors import InputError
from mt_torch.settings import MAX_SEED, Settings, setting

HEADS = 4


class NetworkSettings(Settings):
    """How the neural model is trained."""

    minutes: float = setting(25.0, "The neural model's time budget.", gt=0)
    processes: int = setting(1, "Train it in so many processes, one per GPU.", ge=1)
    epochs: int = setting(20, "The most passes over the corpus.", flag=False, ge=1)
    width: int = setting(256, "Of its embeddings and states.", flag=False, ge=HEADS, le=4096)
    dropout: float = setting(0.2, "Of the embeddings and of each layer.", flag=False, ge=0, le=0.9)
    batch_words: int = setting(1500, "Target words per step and process.", flag=False, ge=1)
    learning_rate: float = setting(0.01, "At its peak.", flag=False, gt=0)
    seed: int = setting(0, "Of the first weights and the batches.", flag=False, ge=0, le=MAX_SEED)

    def check(self) -> None:
        if self.width % HEADS:
            raise InputError(f"the width must be a multiple of {HEADS}, not {self.width}")
