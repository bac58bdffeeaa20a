"""The paper's classifier (appendix A)."""

import torch
from torch import Tensor, nn

from ctsel.networks.resnet import ResNet
from ctsel.networks.weights import hub_file, read_state
from ctsel.networks.winograd import use_winograd

REPOSITORY, COMMIT = "timm/resnet34.tv_in1k", "1b7b21cca82ff974d341713f777bf740c2db38c4"
LAYERS = HEADS = 6
WIDTH = 384  # the paper's 512 does not divide by its 6 heads
Z_FREQUENCIES = 8
CHUNK_SLICES = {"cpu": 16, "cuda": 256, "mps": 32}
CACHED_SLICES = (4, 8, 16, 16)  # in each stage of the ResNet, what fits a CPU's cache


class ResNetTransformer(nn.Module):
    """ImageNet ResNet-34 on each slice and a Transformer across them, as in the paper."""

    def __init__(self, n_classes: int, width: int) -> None:
        super().__init__()
        self.resnet = ResNet([3, 4, 6, 3])
        self.project = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, WIDTH))
        self.place = nn.Linear(Z_FREQUENCIES, WIDTH)
        nn.init.normal_(self.place.weight, std=0.02)  # at first, what a slice shows must dominate
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), linear := nn.Linear(WIDTH, n_classes))
        nn.init.normal_(linear.weight, std=0.005)  # so that the first steps do not swing the logits

    def load_pretrained(self) -> None:
        self.resnet.load_colour_weights(read_state(hub_file(REPOSITORY, COMMIT)))

    def freeze(self) -> None:
        self.resnet.freeze()
        # Only there does it pay: with AVX-512, multiplying is cheap against moving the tiles.
        if self.place.weight.is_cpu and torch.backends.cpu.get_cpu_capability() == "AVX2":
            use_winograd(self.resnet)

    def forward(self, slices: Tensor, z: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        real = ~padding
        # Padding stays out of the ResNet, where it would skew the batch statistics. Each use of a
        # mask as an index would make a GPU finish its queue, so the places are looked up once.
        places = real.flatten().nonzero()[:, 0]
        images = slices.flatten(0, 1).index_select(0, places)
        chunks = [images] if self.training else images.split(CHUNK_SLICES[images.device.type])
        pooled = torch.cat([self._pooled(chunk) for chunk in chunks]).float()
        features = z.new_zeros(z.numel(), 512).index_copy(0, places, pooled).unflatten(0, z.shape)
        waves = torch.cos(z[..., None] * torch.pi * torch.arange(Z_FREQUENCIES, device=z.device))
        tokens = self.project(features) + self.place(waves)
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=padding)
        # A scan's logits are the mean of its slices', so each slice's share is exact.
        votes = self.head(tokens).float().masked_fill(padding[..., None], 0)
        for_disease = votes[..., 1:].logsumexp(dim=-1) - votes[..., 0]
        weights = for_disease.masked_fill(padding, -torch.inf).softmax(dim=1)
        return votes.sum(dim=1) / real.sum(dim=1, keepdim=True), weights

    def _pooled(self, x: Tensor) -> Tensor:
        for stage, most in zip(self.resnet.stages(), CACHED_SLICES, strict=True):
            in_parts = x.is_cpu and not self.training and len(x) > most
            x = torch.cat([stage(part) for part in x.split(most)]) if in_parts else stage(x)
        return x.mean(dim=(2, 3))
