import random

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.linear_model import Ridge

from probes.tpdn import network as tensor_network
from probes.tpdn.cost import fit_seconds
from probes.tpdn.network import TensorNetwork, fit_network
from probes.tpdn.ridge import PENALTIES, TensorRidge
from probes.tpdn.roles import ROLE_DIM, SCHEMES, Bindings, assign_roles, random_paths

SENTENCES, DIM, ROLES = 400, 6, 8
MASKS = tuple(np.isin(np.arange(SENTENCES) % 5, part) for part in ([0, 1, 2], [3], [4]))


@pytest.fixture(scope="module")
def bindings():
    """Roles by position, but the last one stands only in the last sentence, which is tested."""
    generator = np.random.default_rng(0)
    lengths = np.append(generator.integers(1, ROLES, SENTENCES - 1), ROLES)
    return Bindings(
        generator.normal(1, size=(30, DIM)).astype(np.float32),
        np.arange(SENTENCES).repeat(lengths),
        generator.integers(30, size=lengths.sum()),
        np.concatenate([np.arange(length) for length in lengths]),
    )


def one_hot_features(bindings):
    features = np.zeros((SENTENCES, ROLES + 1, DIM))
    for role in (bindings.roles, ROLES):
        np.add.at(features, (bindings.sentences, role), bindings.embeddings[bindings.fillers])
    return features.reshape(SENTENCES, -1)


@pytest.fixture(scope="module")
def targets(bindings):
    generator, features = np.random.default_rng(1), one_hot_features(bindings)
    signal = features @ generator.normal(size=(features.shape[1], 5))
    return (signal + 4 * generator.normal(size=signal.shape) + 30).astype(np.float32)


class PlainNetwork(torch.nn.Module):
    """The paper's description word for word: a projection, outer products, a sum, a linear map."""

    def __init__(self, embeddings, outputs):
        super().__init__()
        self.embeddings = embeddings
        self.projection = torch.nn.Linear(DIM, DIM)
        self.roles = torch.nn.Embedding(ROLES, ROLE_DIM)
        self.final = torch.nn.Linear(ROLE_DIM * DIM, outputs)

    def forward(self, bindings):
        fillers = self.projection(self.embeddings[bindings.fillers])
        outer = self.roles(torch.tensor(bindings.roles))[:, :, None] * fillers[:, None, :]
        sums = torch.zeros(SENTENCES, ROLE_DIM, DIM)
        return self.final(sums.index_add(0, torch.tensor(bindings.sentences), outer).flatten(1))


def test_the_folded_network_computes_what_the_plain_one_does(bindings):
    torch.manual_seed(0)
    folded = TensorNetwork(bindings, MASKS[0], 5, torch.Generator())
    plain = PlainNetwork(torch.tensor(bindings.embeddings), 5)
    with torch.no_grad():
        # The projected embeddings are an exact linear function of the folded network's table.
        projected = plain.projection(plain.embeddings)
        projection = torch.linalg.lstsq(folded.table, projected).solution
        final = plain.final.weight.T.reshape(ROLE_DIM, DIM, 5)
        folded.map.copy_((projection @ final).flatten(0, 1))
        folded.bias.copy_(plain.final.bias)
        folded.own.copy_(plain.roles.weight - folded.shared)
    order = torch.randperm(SENTENCES)
    ours, theirs = folded(order), plain(bindings)[order]
    for output in (ours, theirs):
        output.square().mean().backward()

    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(folded.own.grad, plain.roles.weight.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_training_does_as_well_as_the_plain_network_trained_at_length(bindings, targets):
    torch.manual_seed(0)
    train, dev, test = MASKS
    y = torch.tensor((targets - targets.mean()) / targets.std())
    plain = PlainNetwork(torch.tensor(bindings.embeddings), 5)
    optimiser, history = torch.optim.Adam(plain.parameters(), 0.02), []
    for _ in range(400):
        errors = (plain(bindings) - y).square().mean(dim=1)
        history.append((errors[dev].mean().item(), errors[test].mean().item()))
        optimiser.zero_grad()
        errors[train].mean().backward()
        optimiser.step()
    fit = fit_network(bindings, targets, MASKS, seed=0)

    assert fit.converged
    error = np.square(fit.predictions - targets[test]).mean() / targets.var()
    assert error < 1.1 * min(history)[1] < 0.5


def test_a_fit_follows_its_seed_and_never_sees_the_test_vectors(bindings, targets, monkeypatch):
    monkeypatch.setattr(tensor_network, "MAX_EPOCHS", 2)
    spoiled = np.where(MASKS[2][:, None], 0, targets)
    first, again, other = (
        fit_network(bindings, y, MASKS, seed)
        for y, seed in ((targets, 0), (spoiled, 0), (targets, 1))
    )

    assert (first.predictions == again.predictions).all()
    assert not np.allclose(first.predictions, other.predictions)
    assert (first.epochs, first.converged) == (2, False)


def test_an_unseen_role_is_counted_and_gets_the_shared_embedding(bindings):
    network = TensorNetwork(bindings, MASKS[0], 5, torch.Generator())

    assert bindings.unseen(MASKS[0], MASKS[2]).nonzero()[0].size == 1
    assert network.own.any(dim=1).tolist() == [True] * (ROLES - 1) + [False]


def test_ridge_equals_scikit_learns_on_explicit_features(bindings, targets):
    train, dev, test = MASKS
    x = one_hot_features(bindings)
    unit = x[train].var(axis=0).sum()
    fits = [Ridge(penalty * unit).fit(x[train], targets[train]) for penalty in PENALTIES]
    best = min(fits, key=lambda fit: np.square(fit.predict(x[dev]) - targets[dev]).mean())

    predicted = TensorRidge(bindings, *MASKS).predict(targets)
    np.testing.assert_allclose(predicted, best.predict(x[test]), atol=0.02)


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("left-to-right", "abcdef abcd"),
        ("right-to-left", "abcdef cdef"),
        ("bag-of-words", "aaaaaa aaaa"),
        ("bidirectional", "abcdef ghij"),
        ("tree", "sabbRs sLRs"),
    ],
)
def test_tokens_share_a_role_where_the_scheme_says_so(scheme, expected):
    trees = ["(S (NP (D the) (N dog)) (VP (V ran)))", "(ROOT (S (N we) (V ran)))"]
    sentences = pl.DataFrame(
        {"sentence_id": [1, 2], "length": [3, 2], "sort_key": [7, 8], "tree": trees}
    )
    tokens = pl.DataFrame(
        {
            "sentence_id": [1] * 6 + [2] * 4,
            "position": [*range(6), *range(4)],
            "word_id": pl.Series([None, 1, 2, 2, 3, None, None, 1, 2, None], dtype=pl.Int32),
        }
    )
    roles, names = assign_roles(scheme, tokens, sentences), np.array([*expected.replace(" ", "")])

    assert ((roles[:, None] == roles) == (names[:, None] == names)).all()


def test_random_trees_are_whole_binary_trees_and_differ():
    trees = [random_paths(9, random.Random(key)) for key in range(20)]

    for paths in trees:
        assert len(paths) == 9 and paths == sorted(paths)
        assert sum(2.0 ** -len(path) for path in paths) == 1
    assert len(set(map(tuple, trees))) > 15


def test_the_estimate_grows_with_each_network_and_little_with_ridges_layers():
    sizes = {"schemes": SCHEMES, "train": 3000, "held_out": 3000, "filler_dim": 768, "dim": 768}

    def growth(fit, **more):
        return fit_seconds(fit, **more, **sizes) / fit_seconds(fit, layers=1, seeds=1, **sizes)

    assert growth("network", layers=12, seeds=5) == pytest.approx(60)
    assert 1 < growth("ridge", layers=12, seeds=1) < 4
