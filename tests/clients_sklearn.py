"""scikit-learn's Array API dispatch. test_array_api_clients.py runs this file."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.utils import estimator_checks
from sklearn.utils._array_api import NamespaceAndDevice

import ndres as nd

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def sample(rows, classes=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(classes, 4))[y] + rng.normal(size=(rows, 4)) * [1, 2, 3, 4], y


def mixture(components=2, **options):
    return GaussianMixture(components, init_params="random", random_state=0, tol=0, **options)


def dispatching():
    return config_context(array_api_dispatch=True)


def assert_same(found, expected, device, tolerance=1e-9):
    if isinstance(expected, np.ndarray):
        assert type(found) is nd.NDArray and found.device == device
        assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


# Each with the method whose result is compared.
NAMED = [
    (PCA(2, svd_solver="covariance_eigh"), "transform"),
    (Ridge(solver="svd"), "predict"),
    (LogisticRegression(max_iter=2), "decision_function"),
    (LinearDiscriminantAnalysis(), "decision_function"),
    (mixture(max_iter=1, covariance_type="diag"), "score_samples"),
    (StandardScaler(), "transform"),
    (MinMaxScaler(), "transform"),
    (MaxAbsScaler(), "transform"),
]
OTHERS = [
    (PCA(2, svd_solver="full", whiten=True), "score_samples"),
    (
        PCA(2, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
        "transform",
    ),
    (LogisticRegression(class_weight="balanced"), "predict_proba"),
    *[
        (mixture(max_iter=5, covariance_type=kind), "predict_proba")
        for kind in ("full", "tied", "spherical")
    ],
    (RidgeCV(), "predict"),
    (RidgeClassifier(solver="svd"), "predict"),
    (GaussianNB(), "predict_log_proba"),
    (Nystroem(n_components=5, random_state=0), "transform"),
    (Normalizer(), "transform"),
    (Binarizer(), "transform"),
    (PolynomialFeatures(), "transform"),
]


def label(value):
    return value if isinstance(value, str) else type(value).__name__


def assert_fits_as_with_numpy(estimator, method, x, y, device, tolerance=1e-9):
    expected = clone(estimator).fit(x, y)
    with dispatching():
        model = clone(estimator).fit(nd.array(x), nd.array(y))
        found = getattr(model, method)(nd.array(x))
    for name, value in vars(expected).items():
        if isinstance(value, np.ndarray) and name != "n_iter_":
            assert_same(getattr(model, name), value, device, tolerance)
    assert_same(found, getattr(expected, method)(x), device, tolerance)


@pytest.mark.parametrize("estimator, method", NAMED, ids=label)
def test_an_estimator_fits_as_with_numpy_and_stays_on_the_device(device, estimator, method):
    assert_fits_as_with_numpy(estimator, method, *sample(24, classes=2), device)


@pytest.mark.parametrize("estimator, method", NAMED + OTHERS, ids=label)
def test_an_estimator_fits_data_large_enough_to_be_fused(cpu, estimator, method):
    assert_fits_as_with_numpy(estimator, method, *sample(6000), cpu, tolerance=1e-7)


@pytest.mark.parametrize("estimator", [estimator for estimator, _ in NAMED + OTHERS], ids=label)
def test_scikit_learns_own_checks_pass(cpu, estimator):
    name = type(estimator).__name__
    for dtype in "float32", "float64":
        estimator_checks.check_array_api_input(name, estimator, "ndres", "cpu", dtype)


@pytest.mark.parametrize(
    "estimator", [Ridge(solver="svd"), LogisticRegression(), StandardScaler()], ids=label
)
def test_scikit_learns_checks_of_values_and_mixed_inputs_pass(cpu, estimator):
    name = type(estimator).__name__
    ours, numpy = NamespaceAndDevice("ndres", "cpu"), NamespaceAndDevice("numpy", None)
    estimator_checks.check_array_api_input_and_values(name, estimator, "ndres", "cpu")
    estimator_checks.check_array_api_mixed_inputs(name, estimator, ours, numpy)
    estimator_checks.check_array_api_mixed_inputs(name, estimator, numpy, ours)


def test_scikit_learns_check_of_namespaces_passes(cpu):
    for estimator in Ridge(solver="svd"), LogisticRegression(), LinearDiscriminantAnalysis():
        estimator_checks.check_array_api_same_namespace(
            type(estimator).__name__, estimator, "ndres", "cpu"
        )


def assert_metrics_agree(calls, device):
    rng = np.random.default_rng(0)
    hosts = {"a": rng.random(24), "b": rng.random(24), "m": rng.random((6, 4))}
    hosts |= {"i": rng.integers(3, size=24), "j": rng.integers(3, size=24), "k": np.arange(24) % 2}
    arrays = {name: nd.array(host) for name, host in hosts.items()}
    for call in calls.strip().splitlines():
        expected = eval(call, vars(metrics) | hosts)
        with dispatching():
            assert_same(eval(call, vars(metrics) | arrays), expected, device)


def test_metrics_agree_with_numpys(device):
    assert_metrics_agree("mean_squared_error(a, b)\nr2_score(a, b)", device)


def test_the_other_metrics_agree_with_numpys(cpu):
    calls = """
        accuracy_score(i, j, sample_weight=a)
        f1_score(i, j, average=None)
        confusion_matrix(i, j)
        cohen_kappa_score(i, j)
        log_loss(k, a)
        brier_score_loss(k, a)
        roc_curve(k, a)[1]
        mean_absolute_error(m, m[::-1], multioutput="raw_values")
        median_absolute_error(a, b, sample_weight=b)
        mean_poisson_deviance(a, b)
        euclidean_distances(m, m[:2] + 1)
        pairwise.rbf_kernel(m)
        pairwise.cosine_similarity(m)
    """
    assert_metrics_agree(calls, cpu)


def test_pipelines_are_searched_and_cross_validated(cpu):
    def work(x, y):
        x, rest, y, _ = train_test_split(x, y, random_state=0, stratify=y)
        pipeline = make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), LogisticRegression())
        search = GridSearchCV(pipeline, {"logisticregression__C": [0.01, 1]}, cv=2).fit(x, y)
        return search.best_score_, search.predict(rest), cross_val_predict(pipeline, x, y, cv=2)

    x, y = sample(120)
    with dispatching():
        found = work(nd.array(x), nd.array(y))
    for ours, expected in zip(found, work(x, y), strict=True):
        assert_same(ours, expected, cpu)


def test_labels_may_be_numpys_strings(cpu):
    x, y = sample(60)
    names = np.array(["ash", "elm", "oak"])[y]
    with dispatching():
        found = LogisticRegression().fit(nd.array(x), names).predict(nd.array(x))
    assert_array_equal(found, LogisticRegression().fit(x, names).predict(x))


def test_scalers_pass_over_missing_values_in_parts(cpu):
    x, _ = sample(6000)
    x[::7, 1] = np.nan
    for scaler in StandardScaler(), MinMaxScaler(), MaxAbsScaler():
        expected = clone(scaler).fit_transform(x)
        with dispatching():
            scaler.partial_fit(nd.array(x[:100])).partial_fit(nd.array(x[100:]))
            assert_same(scaler.transform(nd.array(x)), expected, cpu)


def test_a_kept_model_outlives_its_block_and_is_pickled(device):
    x, y = sample(24, classes=2)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2))
    expected = clone(pipeline).fit(x, y).decision_function(x)
    with dispatching():
        with nd.NDManager() as m:
            data = nd.array(x)
            model = m.keep(clone(pipeline).fit(data, nd.array(y)))
            forgotten = StandardScaler().fit(data)
        assert data.closed and forgotten.mean_.closed
        for each in model, pickle.loads(pickle.dumps(model)):
            assert_same(each.decision_function(nd.array(x)), expected, device)


def test_the_data_is_not_downloaded():
    x, y = sample(24, classes=2)
    with nd.NDManager("opencl"), dispatching():
        arrays = nd.array(x), nd.array(y)
        for estimator in StandardScaler(), PCA(2, svd_solver="covariance_eigh"):
            before = nd.stats()["bytes_to_host"]
            estimator.fit(*arrays)
            assert nd.stats()["bytes_to_host"] - before < x.nbytes / 2
