import numpy as np
import pytest
import torch
import torch.nn.functional as F

from rl.sampling.engine import branches as module
from rl.sampling.engine.branches import TILE, Branches, attend_in_place


@pytest.mark.parametrize("window", [None, TILE + 3])
@pytest.mark.parametrize("worth_sharing", [1, 100, 10**6])
@pytest.mark.parametrize("longest", [TILE // 2, TILE, 3 * TILE + 1])
def test_scattered_pages_give_plain_attention(longest, worth_sharing, window, monkeypatch):
    monkeypatch.setattr(module, "WORTH_SHARING", worth_sharing)
    rng, rows = np.random.default_rng(longest), 12
    torch.manual_seed(0)
    pages = rng.permutation(90 + rows * longest)
    branches = Branches(
        token=np.zeros(rows, np.int64),
        prompts=[pages[:80], pages[80:89], pages[89:90]],
        prompt=rng.permutation([0] * 7 + [1] * 4 + [2]),
        own=pages[90:].reshape(rows, longest),
        count=np.append(rng.integers(1, longest, rows - 1), longest),
    )
    query, (keys, values) = torch.randn(rows, 6, 8), torch.randn(2, len(pages), 2, 8)

    def plain(row, path):
        k, v = (x[path[-(window or 0) :]].transpose(0, 1) for x in (keys, values))
        return F.scaled_dot_product_attention(row.view(2, 3, 8), k, v, scale=2.0).view(6, 8)

    expected = torch.stack(list(map(plain, query, branches.paths())))
    found = attend_in_place(branches, window)(query, keys, values, 2.0)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
