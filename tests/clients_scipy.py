"""SciPy's Array API support. test_array_api_clients.py runs this file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, special, stats

import ndres as nd

RNG = np.random.default_rng(0)
HOSTS = {
    "x": RNG.normal(size=16),
    "y": RNG.normal(size=16),
    "p": RNG.random(16),
    "q": RNG.random(16),
    "m": RNG.normal(size=(4, 12)),
}
MODULES = {"fft": fft, "special": special, "stats": stats}

ON_BOTH = """
    fft.rfft(x)
    special.ndtr(x), special.expit(x), special.erf(x), special.xlogy(p, q), special.logit(p)
    special.gammainc(p, 2), special.i0(x)
    stats.zscore(x)
    stats.ttest_1samp(x, 0.1)
"""
ON_CPU = """
    fft.fft(m, 7, axis=0, norm="ortho"), fft.ifft(x), fft.irfft(x), fft.hfft(x), fft.ihfft(x)
    fft.fft2(m), fft.rfftn(m), fft.irfftn(m, (3, 8)), fft.fftshift(m), fft.ifftshift(x)
    fft.dct(x), fft.idstn(m), fft.fht(p, 0.1, 0.5)
    special.logsumexp(m), special.logsumexp(m, 1, b=abs(m)), special.softmax(m, 0)
    special.log_softmax(m), special.gammaln(p), special.erfinv(p), special.ndtri(p)
    special.entr(x), special.rel_entr(p, q), special.betainc(2, p, q), special.stdtr(3, x)
    stats.describe(x)[2:], stats.skew(m, 1), stats.kurtosis(x), stats.moment(m, 3), stats.sem(x)
    stats.gmean(p), stats.hmean(p, weights=q), stats.variation(p), stats.trim_mean(x, 0.2)
    stats.entropy(p), stats.entropy(p, q), stats.differential_entropy(x), stats.circmean(x)
    stats.quantile(m, 0.3, axis=1), stats.iqr(x), stats.rankdata(x), stats.tmean(x, (-1, 1))
    stats.pearsonr(x, y), stats.pearsonr(m, m**3, axis=1).confidence_interval()
    stats.ttest_ind(x, y, equal_var=False), stats.ttest_rel(x, y), stats.f_oneway(x, y, p)
    stats.normaltest(m, axis=None), stats.jarque_bera(x), stats.chisquare(p), stats.bartlett(x, y)
    stats.wilcoxon(x, y, method="asymptotic"), stats.mannwhitneyu(x, y), stats.kruskal(x, y)
    stats.wilcoxon(x[None], y[None], "pratt", axis=1, correction=True, method="asymptotic")
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def leaves(value):
    return [x for part in value for x in leaves(part)] if isinstance(value, tuple) else [value]


def assert_agrees(call, device):
    arrays = {name: nd.array(host, device=device) for name, host in HOSTS.items()}
    found, expected = (leaves(eval(call, MODULES | names)) for names in (arrays, HOSTS))
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is nd.NDArray and ours.device == device
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("call", lines(ON_BOTH))
def test_results_are_numpys_and_stay_on_the_device(device, call):
    assert_agrees(call, device)


@pytest.mark.parametrize("call", lines(ON_CPU))
def test_the_other_results_are_numpys(cpu, call):
    assert_agrees(call, cpu)


def test_a_special_function_follows_its_operand_and_not_the_current_device(cpu):
    assert_agrees("special.gammainc(p, 2)", nd.Device("opencl"))


def test_transforms_and_the_common_special_functions_download_nothing():
    with nd.NDManager("opencl"):
        x, p, q = (nd.array(HOSTS[name]) for name in "xpq")
        before = nd.stats()["bytes_to_host"]
        nd.sync(fft.rfft(x), special.ndtr(x), special.entr(p), special.rel_entr(p, q))
        assert nd.stats()["bytes_to_host"] == before


def test_a_constant_sample_has_no_correlation(cpu):
    """SciPy writes the NaN into a result with no axes."""
    with pytest.warns(stats.ConstantInputWarning):
        assert np.isnan(float(stats.pearsonr(nd.ones(4), nd.arange(4.0)).statistic))
