import csv

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from mt_torch.errors import InputError
from mt_torch.kernels.devices import BatchSize
from mt_torch.maxent.module import train_maxent
from mt_torch.maxent.settings import MaxEntSettings
from mt_torch.maxent.sparse import Events, SparseMatrix, hold_out
from mt_torch.tensors.ragged import Ragged


def problem(classes=2, has_values=False, count=1500, width=40):
    """Events, and the same features as a dense array. Column 0 is common and the last is unused."""
    random = np.random.default_rng(classes)
    dense = (random.random((count, width)) < 0.7 / np.arange(1, width + 1)).astype(np.float32)
    dense[:, -1] = 0
    if has_values:
        dense *= random.normal(size=dense.shape)
    scores = 2 * dense @ random.normal(size=(width, classes)) + random.gumbel(size=(count, classes))
    sparse = csr_matrix(dense)
    columns = Ragged(torch.tensor(sparse.indices), torch.tensor(sparse.indptr).long())
    features = SparseMatrix(columns, width, torch.tensor(sparse.data) if has_values else None)
    weights = torch.tensor(random.uniform(0.2, 1, count)).float()
    return Events(features, torch.tensor(scores.argmax(1)), weights, tuple("abcd"[:classes])), dense


def objective(weight, bias, events, dense, variance=1.0):
    weight, bias = (torch.as_tensor(part).detach().double().numpy() for part in (weight, bias))
    logits = dense @ weight + bias
    if logits.shape[1] == 1:
        logits = np.hstack([0 * logits, logits])
    losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(dense)), events.labels]
    return losses @ events.weights.numpy() + (weight**2).sum() / (2 * variance)


def optimum(events, dense, variance=1.0):
    peer = LogisticRegression(C=variance, solver="newton-cg", tol=1e-9)
    peer.fit(np.float64(dense), events.labels.numpy(), events.weights.numpy())
    return objective(peer.coef_.T, peer.intercept_, events, dense, variance)


@pytest.mark.parametrize("has_values", [False, True])
def test_product_and_gradient_equal_the_dense_ones(device, has_values, monkeypatch):
    monkeypatch.setattr("mt_torch.maxent.sparse._BLOCK_ROWS", BatchSize(400, 400))
    events, dense = problem(has_values=has_values)
    weight = torch.linspace(-1, 1, 120, device=device).view(40, 3).requires_grad_()
    products = events.features.to(device) @ weight, torch.tensor(dense, device=device) @ weight
    gradients = [torch.autograd.grad(product.sin().sum(), weight) for product in products]
    torch.testing.assert_close(*products)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("classes", "has_values", "variance"), [(2, False, 1), (4, True, 0.3)])
def test_reaches_the_optimum_of_scikit_learn(device, classes, has_values, variance):
    events, dense = problem(classes, has_values)
    model = train_maxent(events, MaxEntSettings(variance), device)
    reached = objective(model.weight, model.bias, events, dense, variance)
    assert reached == pytest.approx(optimum(events, dense, variance), rel=1e-4)


def test_minibatches_come_close(device):
    events, dense = problem()
    model = train_maxent(events, MaxEntSettings(batch_size=100), device)
    reached = objective(model.weight, model.bias, events, dense)
    assert reached == pytest.approx(optimum(events, dense), rel=0.02)


@pytest.mark.parametrize("batch_size", [None, 500])
def test_resuming_equals_an_unbroken_run(tmp_path, batch_size):
    def train(epochs, folder, variance=1):
        settings = MaxEntSettings(
            variance, epochs=epochs, tolerance=0, batch_size=batch_size, run_folder=folder
        )
        return train_maxent(events, settings, "cpu", events).weight

    events, _ = problem(3)
    assert not torch.equal(train(1, tmp_path), train(2, None))
    assert torch.equal(train(2, tmp_path), train(2, None))
    curves = sorted(tmp_path.glob("curves/*/metrics.csv"))
    rows = [row for path in curves for row in csv.DictReader(path.read_text().splitlines())]
    assert [row["epoch"] for row in rows] == ["0", "1"]
    assert float(rows[1]["objective"]) < float(rows[0]["objective"])
    assert 0 < float(rows[1]["held_out_log_loss"]) < np.log(3)
    with pytest.raises(InputError, match="other data or settings"):
        train(3, tmp_path, variance=2)


def test_cut_off_counts_only_training_events():
    events, dense = problem(has_values=True, count=200)
    is_held_out = hold_out(torch.arange(200), 0.25)
    training, held_out, kept = events.split(is_held_out, cutoff=5)
    assert (len(training), len(held_out)) == (150, 50)
    assert kept.tolist() == np.flatnonzero((dense[~is_held_out] != 0).sum(0) >= 5).tolist()
    assert np.array_equal(held_out.features @ torch.eye(len(kept)), dense[is_held_out][:, kept])


def test_report_equals_the_metrics_of_scikit_learn():
    from sklearn.metrics import log_loss, precision_recall_fscore_support

    events, _ = problem(3)
    model = train_maxent(events, device="cpu")
    report = model.report(events, lambda ids: [f"f{i}" for i in ids])
    truth, weights = events.labels.numpy(), events.weights.numpy()
    probabilities = model(events.features).detach().double().softmax(1).numpy()
    shares = np.bincount(truth, weights) / weights.sum()
    precision, recall, *_ = precision_recall_fscore_support(
        truth, probabilities.argmax(1), sample_weight=weights
    )
    assert report.log_loss == pytest.approx(log_loss(truth, probabilities, sample_weight=weights))
    assert report.baseline_log_loss == pytest.approx(-shares @ np.log(shares), rel=1e-4)
    assert report.baseline_accuracy == pytest.approx(shares.max())
    assert np.allclose(list(report.classes.values()), np.stack([shares, precision, recall], 1))
    assert report.strongest["b"][0][0] == f"f{model.weight[:, 1].argmax()}"
