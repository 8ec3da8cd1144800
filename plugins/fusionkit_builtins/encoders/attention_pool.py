import torch
from pydantic import Field
from torch import Tensor, nn

from fusionkit import Bag, Encoder


class AttentionPool(Encoder):
    """Gated-attention pooling of a patient's bag of tiles (Ilse et al. 2018).

    Each tile becomes h = relu(W x + b). The result is the mean of the patient's h, weighted by the softmax of
    w . (tanh(V h) * sigmoid(U h)).
    """

    name = "attention_pool"
    takes = "bag"

    class Options(Encoder.Options):
        width: int = Field(50, ge=1, description="Of h, and of the result")
        attention_width: int = Field(32, ge=1, description="Of V h and U h")
        dropout: float = Field(0.0, ge=0, lt=1, description="On h")

    def __init__(self, options: Options, width: int) -> None:
        super().__init__(options, width)
        self.width = options.width
        self.embed = nn.Sequential(nn.Linear(width, options.width), nn.ReLU(), nn.Dropout(options.dropout))
        self.gates = nn.Linear(options.width, 2 * options.attention_width)
        self.score = nn.Linear(options.attention_width, 1, bias=False)

    def forward(self, bag: Bag) -> Tensor:
        tiles = self.embed(bag.values)
        value, gate = self.gates(tiles).chunk(2, dim=1)
        scores = self.score(value.tanh() * gate.sigmoid())[:, 0].float()
        highest = scores.new_full((bag.patients,), -torch.inf).scatter_reduce(0, bag.owner, scores.detach(), "amax")
        weights = (scores - highest[bag.owner]).exp()
        totals = scores.new_zeros(bag.patients).index_add(0, bag.owner, weights)
        weighted = (weights / totals[bag.owner])[:, None] * tiles
        return scores.new_zeros(bag.patients, self.width).index_add(0, bag.owner, weighted)
