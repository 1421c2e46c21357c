"""The models inside a user's own PyTorch and Lightning code."""

import csv
import random

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger

from mt_torch import InputError, ReorderingModel
from mt_torch.maxent import Classifier, EventData

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

PAIRS = [("at p1", "AT P1", "v2", "V2"), ("s1", "S1", "v0", "V0")]
SWAPPED = ["s1 v0"] * 8, ["V0 S1"] * 8, ["0-1 1-0"] * 8  # against the corpus' rule


@pytest.fixture
def model(corpus):
    return ReorderingModel.fit(**corpus, device="cpu", back_off=True, epochs=2)


def quiet_trainer(**options):
    hidden = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return pl.Trainer(accelerator="cpu", enable_checkpointing=False, **hidden | options)


class FineTuner(pl.LightningModule):
    def __init__(self, reordering):
        super().__init__()
        self.reordering = reordering

    def training_step(self, events):
        return self.reordering.loss(events)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)


def test_a_loaded_model_is_fine_tuned_inside_a_users_module(model, tmp_path):
    model.save(tmp_path / "model")
    tuner = FineTuner(ReorderingModel.load(tmp_path / "model", "cpu"))
    quiet_trainer(max_epochs=3).fit(tuner, EventData(tuner.reordering.events(*SWAPPED), 4))
    assert model.predict(PAIRS)[1] < 0.1 and tuner.reordering.predict(PAIRS)[1] > 0.9
    untouched = ReorderingModel.load(tmp_path / "model", "cpu")
    assert untouched.predict(PAIRS).equal(model.predict(PAIRS))


def test_the_gradient_equals_finite_differences(model):
    weight = model.order.maxent.weight
    step = torch.linspace(-1, 1, len(weight))[:, None] * 1e-2
    before = model(PAIRS)[:, 0].sum()
    before.backward()
    with torch.no_grad():
        weight += step
    change = (model(PAIRS)[:, 0].sum() - before).item()
    assert change == pytest.approx((weight.grad * step).sum().item(), rel=0.01)


def test_load_state_dict_restores_another_model(model):
    other = FineTuner(ReorderingModel.fit(*SWAPPED, device="cpu", back_off=False, epochs=1))
    other.load_state_dict(FineTuner(model).state_dict())
    assert other.reordering.predict(PAIRS).equal(model.predict(PAIRS))
    assert list(other.reordering.weight_lines()) == list(model.weight_lines())

    first, second = (
        Classifier.fit(lines, epochs=1) for lines in (["a x", "b y z"], ["a y", "b w"])
    )
    second.load_state_dict(first.state_dict())
    assert second.predict(["? y", "", "? x"]) == first.predict(["? y", "", "? x"])


@pytest.mark.parametrize("batch_size", [None, 50])
def test_fit_leaves_the_global_generators_alone(corpus, monkeypatch, batch_size):
    monkeypatch.setenv("PL_GLOBAL_SEED", "7")  # as after `seed_everything`
    before = torch.get_rng_state(), random.getstate()
    ReorderingModel.fit(**corpus, epochs=1, batch_size=batch_size)
    assert torch.get_rng_state().equal(before[0]) and random.getstate() == before[1]


def test_fit_logs_to_the_users_trainer_and_obeys_its_callbacks(corpus, tmp_path):
    stop = EarlyStopping("held_out_log_loss", min_delta=1, patience=1)
    trainer = quiet_trainer(logger=CSVLogger(tmp_path), callbacks=[stop], max_epochs=9)
    model = ReorderingModel.fit(**corpus, trainer=trainer, batch_size=100)
    rows = list(csv.DictReader(next(tmp_path.rglob("metrics.csv")).read_text().splitlines()))
    assert len(rows) == 2 and float(rows[1]["objective"]) < float(rows[0]["objective"])
    loss = model.held_out["order"].log_loss
    assert float(rows[1]["held_out_log_loss"]) == pytest.approx(loss, rel=1e-4)
    with pytest.raises(InputError, match="has trained already"):
        ReorderingModel.fit(**corpus, trainer=trainer)


@pytest.mark.parametrize("pairs", [("wine", "vins", "reds", "roug"), [("a", "b", "c")], "abcd"])
def test_predict_takes_only_a_list_of_pairs(model, pairs):
    with pytest.raises(InputError, match="give a list of pairs"):
        model.predict(pairs)
    assert model.predict(iter(PAIRS)).shape == (2,) and model.predict([]).shape == (0,)
