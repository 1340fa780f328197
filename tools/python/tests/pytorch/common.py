import torch
from torch import nn


def compiled(function, *, dynamic=None, fullgraph=True, **options):
    return torch.compile(function, backend="tenon", dynamic=dynamic, fullgraph=fullgraph, options=options)


def assert_same(got, expected, **keywords):
    """Within PyTorch's own tolerances for each type."""
    torch.testing.assert_close(got, expected, equal_nan=True, **keywords)


class Block(nn.Module):
    """A layer of a transformer."""

    def __init__(self):
        super().__init__()
        self.tokens, self.norm = nn.Embedding(20, 16), nn.LayerNorm(16)
        self.heads, self.out = nn.Linear(16, 48), nn.Linear(16, 4)
        self.register_buffer("positions", torch.randn(32, 16), persistent=False)

    def forward(self, ids):
        batch, length = ids.shape
        x = self.tokens(ids) + self.positions[:length]
        query, key, value = self.heads(self.norm(x)).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.out(nn.functional.gelu(x + mixed.transpose(1, 2).reshape(batch, length, 16)))


class Cache(nn.Module):
    """It writes a row of one buffer in each call, and counts in another."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(8, 4))
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))

    def forward(self, row):
        self.rows.index_copy_(0, self.count, row)
        self.count += 1
        return self.rows.sum(0) / self.count
