"""examples/embed_sentences.py, on the real model, which is downloaded once."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose

import ndres as nd

SOURCE = Path(__file__).parent.parent / "examples" / "embed_sentences.py"
example = SimpleNamespace(**runpy.run_path(str(SOURCE)))

# Every 55th component of what sentence-transformers 6.3.0 gives.
EXPECTED = {
    "A cat sleeps on the sofa.":
        [0.164547, -0.022315, -0.013654, 0.038818, -0.016955, -0.018422, 0.029434],
    "The kitten takes a nap.":
        [0.02708, -0.034265, -0.088056, 0.015811, 0.004622, -0.073953, 0.04831],
    "Interest rates rose again, for the third time this year.":
        [0.009272, 0.013308, -0.032435, 0.015289, 0.114417, -0.064134, 0.02337],
    "Crème brûlée, 東京!":
        [0.085, 0.003646, -0.045036, -0.00899, 0.058979, 0.022396, -0.019472],
    "":
        [-0.118838, -0.020857, -0.024405, -0.074628, -0.003094, -0.011993, 0.069208],
}  # fmt: skip
LONG_TEXT = "word and another " * 200
EXPECTED_OF_LONG_TEXT = [-0.03545, -0.077125, -0.005191, 0.041601, 0.125353, 0.001942, 0.124527]


def test_a_padded_batch_agrees_with_sentence_transformers(device):
    encoder = example.SentenceEncoder()
    before = nd.stats()["live_bytes"]
    with nd.fallback("error"):
        vectors = encoder.encode(list(EXPECTED))
    assert (vectors.device, vectors.dtype, vectors.shape) == (device, nd.float32, (5, 384))
    assert_allclose(vectors.to_numpy()[:, ::55], list(EXPECTED.values()), rtol=0, atol=1e-4)
    assert nd.stats()["live_bytes"] - before < 2 * vectors.nbytes


@pytest.fixture
def folder():
    return snapshot_download(example.MODEL, allow_patterns=example.FILES)


def test_a_long_text_is_cut_where_the_reference_cuts_it(cpu, folder):
    vectors = example.SentenceEncoder(folder).encode([LONG_TEXT]).to_numpy()
    assert_allclose(vectors[0, ::55], EXPECTED_OF_LONG_TEXT, rtol=0, atol=1e-4)


def test_the_command_prints_the_cosines(folder, capsys):
    example.main(["--device", "cpu", "--model", folder, *list(EXPECTED)[:3]])
    cosines = np.loadtxt(capsys.readouterr().out.splitlines(), usecols=(0, 1, 2))
    assert cosines.tolist() == [[1, 0.66, -0.03], [0.66, 1, -0.03], [-0.03, -0.03, 1]]
