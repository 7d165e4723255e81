import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F
from torch.testing import assert_close

from mvdzoo.decoders.flow import ClusterFlow
from mvdzoo.training import losses
from mvdzoo.training.losses.dependence import BANDWIDTHS

cases = given(seed=st.integers(0, 999), n=st.integers(2, 7))
CLOSE = {"atol": 1e-4, "rtol": 1e-3}


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@cases
def test_info_nce_matches_a_loop(seed, n):
    rows = normal(seed, 2 * n, 5)

    def weight(i, j):
        return (F.cosine_similarity(rows[i], rows[j], 0) / 0.3).exp()

    terms = [
        -(weight(i, (i + n) % (2 * n)) / sum(weight(i, j) for j in range(2 * n) if j != i)).log()
        for i in range(2 * n)
    ]
    assert_close(losses.info_nce(rows[:n], rows[n:], 0.3), sum(terms) / (2 * n), **CLOSE)


def test_info_nce_of_identical_rows_is_a_uniform_guess():
    assert losses.info_nce(torch.ones(4, 3), torch.ones(4, 3), 0.5) == pytest.approx(math.log(7))


@cases
def test_consistency_and_imbalance_match_the_papers_equation(seed, n):
    first, second = normal(seed, 2, 3, n).softmax(1)
    agreement = -sum(torch.dot(first[:, i], second[:, i]).log() for i in range(n)) / n
    assert_close(losses.consistency_loss(first, second), agreement, **CLOSE)
    entropy = sum(row.mean() * row.mean().log() for row in first)
    assert_close(losses.imbalance(first, torch.full((3,), 1 / 3)), entropy + math.log(3), **CLOSE)


def test_expected_shares_need_not_be_equal():
    probs = F.one_hot(torch.tensor([0, 0, 0, 1])).T.float()
    assert losses.imbalance(probs, torch.tensor([0.75, 0.25])) == pytest.approx(0, abs=1e-6)
    assert losses.consistency_loss(probs, probs) == pytest.approx(0, abs=1e-6)


@cases
def test_evidence_terms_match_their_definitions(seed, n):
    first, second = normal(seed, 2, n, 4)
    kl = kl_divergence(Normal(first, (second / 2).exp()), Normal(0, 1)).sum() / n
    assert_close(losses.kl_to_standard_normal(first, second), kl, **CLOSE)
    drawn, real = first.sigmoid(), second.sigmoid()
    entropy = -(real * drawn.log() + (1 - real) * (1 - drawn).log()).sum() / n
    assert_close(losses.reconstruction_loss(first, real), entropy, **CLOSE)


@cases
def test_dependence_matches_a_loop(seed, n):
    codes, clusters = normal(seed, n, 3), normal(seed + 1, n, 3).argmax(1)
    scaled = (codes - codes.mean(0)) / (codes.var(0, correction=0) + 1e-6).sqrt()

    def similarity(i, others):
        distances = [(scaled[i] - scaled[j]).square().mean() for j in others]
        return sum(math.exp(-d / width) for d in distances for width in BANDWIDTHS) / len(others)

    total = 0.0
    for i in range(n):
        others = [j for j in range(n) if j != i]
        if same := [j for j in others if clusters[j] == clusters[i]]:
            total += similarity(i, same) - similarity(i, others)
    assert losses.dependence_loss(codes, clusters) == pytest.approx(total / n, abs=1e-4)


@pytest.mark.parametrize("leak", [lambda z, c: z + 2 * c, lambda z, c: z * (1 + 4 * c)])
def test_dependence_tells_matched_pairs_from_shuffled_ones(leak):
    clusters = torch.arange(600) % 2
    codes = leak(normal(0, 600, 4), clusters[:, None])
    matched = losses.dependence_loss(codes, clusters)
    assert matched > 0.05
    assert abs(losses.dependence_loss(codes, clusters[normal(1, 600).argsort()])) < matched / 10
    assert_close(losses.dependence_loss(codes / 10, clusters), matched, **CLOSE)


@cases
def test_the_flow_inverts_and_its_loss_is_the_change_of_variables(seed, n):
    torch.manual_seed(seed)
    flow = ClusterFlow(n, 3)
    for parameter in flow.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    latent, cluster = normal(seed, 1, n), torch.tensor([1])
    code, stretch = flow(latent, cluster)
    assert_close(flow.inverse(code, cluster), latent, **CLOSE)
    jacobian = torch.autograd.functional.jacobian(lambda z: flow(z, cluster)[0], latent)
    likelihood = Normal(0, 1).log_prob(code).sum() + jacobian.view(n, n).slogdet().logabsdet
    constant = n / 2 * math.log(2 * math.pi)
    assert_close(losses.flow_loss(code, stretch), -likelihood - constant, **CLOSE)
