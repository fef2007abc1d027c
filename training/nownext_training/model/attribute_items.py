"""Items that are known by their id and by their attributes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_training.content.attributes import Attributes
from nownext_training.settings import Settings

_RIDGE = 1.0


class AttributeItems(nn.Module):
    """An item's vector is the sum of its own, its tokens' and a projection of its sentence embedding.

    Training hides the own vectors of some items in each step. So the rest learns to stand alone, as it must for
    an item that is added later.
    """

    tokens: Tensor  # [items, tokens]
    shares: Tensor  # [items, tokens]
    texts: Tensor  # [items, text width]

    def __init__(self, settings: Settings, attributes: Attributes) -> None:
        super().__init__()
        vocabulary, self.id_dropout = attributes.about.vocabulary, settings.id_dropout
        self.register_buffer("tokens", torch.tensor(attributes.tokens), persistent=False)
        self.register_buffer("shares", torch.tensor(vocabulary.shares(attributes.tokens)), persistent=False)
        self.register_buffer("texts", torch.tensor(attributes.texts), persistent=False)
        self.num_embeddings, text_width = attributes.texts.shape
        self.own = nn.Embedding(self.num_embeddings, settings.width)
        self.by_token = nn.Embedding(1 + len(vocabulary.names), settings.width)
        self.by_text = nn.Linear(text_width, settings.width, bias=False) if text_width else None
        self._shown: Tensor | None = None

    def hide_some(self) -> None:
        """Choose the items that go without their own vector in this step."""
        self._shown = torch.rand(self.num_embeddings, 1, device=self.tokens.device) >= self.id_dropout

    @property
    def weight(self) -> Tensor:
        """Every item's vector."""
        return self._vectors(slice(None), self.own.weight)

    def forward(self, items: Tensor) -> Tensor:
        distinct, places = items.unique(return_inverse=True)
        return functional.embedding(places, self._vectors(distinct, self.own(distinct)))

    def user_vectors(self, states: Tensor) -> Tensor:
        return states

    @torch.enable_grad()
    def cold_token_vectors(self, trained: Tensor | slice = slice(None)) -> Tensor:
        """For items that are added later. They also hold what a ridge regression finds of the others' own vectors."""
        extra = torch.zeros_like(self.by_token.weight, requires_grad=True)
        optimizer = torch.optim.LBFGS([extra], history_size=5, line_search_fn="strong_wolfe")

        def loss() -> float:
            optimizer.zero_grad()
            errors = self._sums(trained, extra) - self.own.weight[trained]
            total = errors.square().sum() + _RIDGE * extra.square().sum()
            total.backward()
            return total.item()

        optimizer.step(loss)
        return (self.by_token.weight + extra).detach()

    def _vectors(self, items: Tensor | slice, own: Tensor) -> Tensor:
        with torch.autocast(own.device.type, enabled=False):
            shared = self._sums(items, self.by_token.weight)
            if self.by_text is not None:
                shared = shared + self.by_text(self.texts[items])
        return shared + (own * self._shown[items] if self.training and self._shown is not None else own)

    def _sums(self, items: Tensor | slice, by_token: Tensor) -> Tensor:
        tokens = self.tokens[items]
        present = tokens > 0
        counts = present.sum(1, dtype=tokens.dtype)
        starts = counts.cumsum(0, dtype=tokens.dtype) - counts
        shares = self.shares[items][present]
        return functional.embedding_bag(tokens[present], by_token, starts, mode="sum", per_sample_weights=shares)
