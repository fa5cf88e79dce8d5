import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.functional import cross_entropy

from probes.shared.classifiers import mlp
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear
from probes.shared.classifiers.mlp import fit_mlp
from probes.shared.classifiers.stack import Stack
from tests.probes.shared.classifiers.synthetic import accuracy, planted


def plain_network(dim, hidden, classes, decay, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(dim, hidden), nn.Sigmoid(), nn.Linear(hidden, classes))
    return model, torch.optim.Adam(model.parameters(), weight_decay=decay)


def plain_checks(train, dev, classes, decay, seed):
    """Train one network with autograd, and yield what each validation check sees."""
    scale = StandardScaler().fit(train.x).transform
    x, y, dev_x, dev_y = map(torch.tensor, (scale(train.x), train.y, scale(dev.x), dev.y))
    model, optimiser = plain_network(x.shape[1], 50, classes, decay, seed)
    best, failures, epochs = -1, 0, 0
    while failures < 5:
        for _ in range(4):
            for rows in torch.randperm(len(y)).split(64):
                optimiser.zero_grad()
                cross_entropy(model(x[rows]), y[rows]).backward()
                optimiser.step()
        epochs += 4
        logits = model(dev_x).detach()
        correct = int((logits.argmax(dim=1) == dev_y).sum())
        failures += correct <= best
        best = max(best, correct)
        yield (correct, -float(cross_entropy(logits, dev_y))), decay, epochs, logits


@pytest.mark.slow
def test_the_grid_equals_one_network_at_a_time(monkeypatch):
    train, dev, _ = planted(3, 3, (1000, 100, 0), dim=8)
    checks = [list(plain_checks(train, dev, 3, decay, 7)) for decay in mlp.WEIGHT_DECAYS]
    assert len(set(map(len, checks))) > 1, "members must stop at different times"
    _, decay, epochs, logits = max((c for run in checks for c in run), key=lambda c: c[0])

    running, step = [], Stack.step
    monkeypatch.setattr(
        Stack, "step", lambda self, x, y: (running.append(len(self.decay)), step(self, x, y))
    )
    probe = fit_mlp(train, dev, 3, seed=7)
    assert probe.settings == {"hidden": 50, "dropout": 0, "weight_decay": decay, "epochs": epochs}
    np.testing.assert_allclose(probe.log_probabilities(dev.x), logits.log_softmax(1), atol=1e-3)
    assert sum(running) == 64 * sum(map(len, checks))


def test_members_with_dropout_follow_autograd_while_others_leave():
    train, _, _ = planted(dim=6)
    x, y = torch.tensor(train.x - 5), torch.tensor(train.y)
    batches = torch.arange(600).split(16)
    grid = [(0.0, 1e-2), (0.1, 1e-5), (0.2, 1e-3)]
    stack = Stack((6, 10, 3), grid, torch.Generator().manual_seed(0), torch.device("cpu"))
    for number, rows in enumerate(batches):
        if number == 20:
            stack.keep([0, 2])
        stack.step(x[rows], y[rows])

    for member, (dropout, decay) in enumerate(grid[::2]):
        model, optimiser = plain_network(6, 10, 3, decay, seed=0)
        noise = torch.Generator().manual_seed(1)
        for rows in batches:
            draw = torch.rand(10, len(rows), generator=noise).T
            kept = (draw >= dropout) / (1 - dropout)
            optimiser.zero_grad()
            cross_entropy(model[1:](model[0](x[rows]) * kept), y[rows]).backward()
            optimiser.step()
        for ours, theirs in zip(stack.checkpoint(member), model.parameters(), strict=True):
            np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


@pytest.mark.slow
def test_it_finds_what_no_linear_probe_can():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 4)).astype(np.float32)
    data = Data(x, (np.abs(x[:, 2]) < 0.675).astype(np.int64))
    train, dev, test = map(data.take, np.split(np.arange(6000), [5000, 5500]))
    probe = fit_mlp(train, dev, 2, seed=0)
    assert accuracy(probe, test) > 0.9
    assert accuracy(fit_linear(train, dev, 2), test) < 0.8  # One cut can get three quarters.
    assert probe.neuron_importance().argmax() == 2


def test_few_vectors_that_barely_vary_are_enough():
    splits = planted(signal=6, sizes=(60, 60, 500))
    train, dev, test = (Data(1 + split.x / 1000, split.y) for split in splits)
    assert accuracy(fit_mlp(train, dev, 3, seed=0), test) > 0.85


def test_noise_gives_chance():
    train, dev, test = planted(classes=4, signal=0)
    assert accuracy(fit_mlp(train, dev, 4, seed=0), test) == pytest.approx(0.25, abs=0.045)


def test_the_seed_alone_decides():
    train, dev, _ = planted(sizes=(100, 20, 0))
    first, again, other = (fit_mlp(train, dev, 3, seed).to_bytes() for seed in (0, 0, 1))
    assert first == again != other


def test_the_wide_grid_can_beat_the_narrow_one(monkeypatch):
    monkeypatch.setattr(mlp, "MAX_CHECKS", 1)
    train, dev, _ = planted()
    narrow, wide = (fit_mlp(train, dev, 3, 0, wide_grid) for wide_grid in (False, True))
    assert accuracy(wide, dev) > accuracy(narrow, dev)
    assert len(wide.biases[0]) == wide.settings["hidden"] > 50
