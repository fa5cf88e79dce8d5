import numpy as np
import pytest
import torch

from probes.structural import projection
from probes.structural.projection import Sentences, squared_distances, squared_norms


def plain_prediction(weight, vectors, of_pairs):
    if of_pairs:
        return np.array([[np.sum((weight @ (a - b)) ** 2) for b in vectors] for a in vectors])
    return np.array([np.sum((weight @ vector) ** 2) for vector in vectors])


@pytest.mark.parametrize(
    ("of_pairs", "predict"), [(True, squared_distances), (False, squared_norms)]
)
def test_padded_batches_of_scaled_vectors_have_the_papers_loss(of_pairs, predict):
    random = np.random.default_rng(0)
    vectors = [random.normal(3, [1, 9, 0.1], (n, 3)).astype(np.float32) for n in range(30, 1, -1)]
    targets = [random.integers(6, size=(len(each),) * (1 + of_pairs)) for each in vectors]
    data, weight = Sentences(vectors, targets), torch.rand(3, 2, generator=torch.manual_seed(0))
    centre, factor = projection._scaling(data)
    batches = projection._batches(data, centre, factor, torch.device("cpu"))

    saved = weight.numpy().T * factor
    plain = [plain_prediction(saved, each, of_pairs) for each in vectors]
    expected = sum(np.abs(each - gold).mean() for each, gold in zip(plain, targets, strict=True))
    assert sum(float(batch.loss(weight)) for batch in batches) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(predict(saved, vectors[0]), plain[0], rtol=1e-3, atol=1e-5)
