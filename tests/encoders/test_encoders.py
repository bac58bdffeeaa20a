import zipfile

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import ctsel
from ctsel.encoders import clip, medclip
from ctsel.networks.devices import for_inference
from ctsel.networks.resnet import GREY_MEAN, GREY_STD, ResNet
from ctsel.networks.weights import hub_file, read_state
from ctsel.pipeline.embedding import embed
from ctsel.pipeline.recipe import EncoderChoice

SWIN = "microsoft/swin-tiny-patch4-window7-224"
GREY = np.random.default_rng(0).integers(0, 256, (2, 224, 224), np.uint8)


def colour(mean, std):
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (mean, std))
    return (torch.from_numpy(GREY)[:, None].expand(-1, 3, -1, -1) / 255 - mean) / std


@torch.no_grad()
def test_medclip_keys_reproduce_the_transformers_swin(tmp_path):
    from transformers import SwinModel

    projection = torch.randn(512, 768, generator=torch.Generator().manual_seed(0)) / 28
    published = read_state(hub_file(SWIN))
    state = {k.replace("swin.", "vision_model.model.", 1): v for k, v in published.items()}
    state |= {"vision_model.projection_head.weight": projection, "text_model.x": torch.ones(1)}
    with (
        zipfile.ZipFile(tmp_path / "medclip.zip", "w") as archive,
        archive.open("pytorch_model.bin", "w") as file,
    ):
        torch.save(state, file)

    features = embed(EncoderChoice.of("medclip", tmp_path / "medclip.zip"), "cpu", GREY)
    swin = SwinModel.from_pretrained(SWIN).eval()
    expected = swin(colour([medclip.MEAN], [medclip.STD])).pooler_output @ projection.T
    assert np.abs(features - expected.numpy()).max() < 1e-4


@torch.no_grad()
def test_the_grey_resnet_equals_timms_on_three_equal_channels():
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    ours = ResNet([2, 2, 2, 2])
    ours.load_colour_weights(reference.state_dict())
    expected = reference.forward_features(colour([GREY_MEAN], [GREY_STD]))
    maps = for_inference(ours, torch.device("cpu"))(torch.from_numpy(GREY)[:, None] / 255)
    assert torch.allclose(maps, expected, atol=1e-3)


@torch.no_grad()
def test_any_timm_model_with_local_weights(tmp_path):
    reference = timm.create_model("test_resnet.r160_in1k").eval()
    safetensors.torch.save_file(reference.state_dict(), tmp_path / "w.safetensors")
    features = embed(
        EncoderChoice.of("timm:test_resnet.r160_in1k", tmp_path / "w.safetensors"), "cpu", GREY
    )
    config = reference.pretrained_cfg
    maps = reference.forward_features(colour(config["mean"], config["std"]))
    assert np.allclose(features, maps.mean(dim=(2, 3)), atol=1e-5)


@torch.no_grad()
def test_any_open_clip_model_with_local_weights(tmp_path):
    import open_clip

    config = tmp_path / "tiny.json"
    config.write_text(
        '{"embed_dim": 8, "vision_cfg": {"image_size": 224, "layers": 1, "width": 64, '
        '"patch_size": 32},'
        ' "text_cfg": {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1}}'
    )
    open_clip.add_model_config(config)
    reference = open_clip.create_model("tiny").eval()
    torch.save(reference.state_dict(), tmp_path / "w.pt")
    features = embed(EncoderChoice.of("open_clip:tiny", tmp_path / "w.pt"), "cpu", GREY)
    images = colour(open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    assert np.allclose(features, reference.encode_image(images), atol=1e-5)


@torch.no_grad()
def test_biomedclip_is_a_vit_b16_with_a_projection(monkeypatch):
    trunk, projection = (
        timm.create_model("vit_base_patch16_224", num_classes=0).eval(),
        torch.randn(512, 768),
    )
    state = {f"visual.trunk.{key}": tensor for key, tensor in trunk.state_dict().items()}
    monkeypatch.setattr(
        clip, "read_state", lambda _: state | {"visual.head.proj.weight": projection}
    )
    encoder = clip.biomedclip("", "weights.bin")
    images = colour(encoder.mean, encoder.std)[:1]
    assert torch.allclose(encoder.module.eval()(images), trunk(images) @ projection.T, atol=1e-3)


@pytest.mark.parametrize(
    "encoder", ["open_clip:ViT-B-32", "timm", "timm:no_such_model", "timm:resnet18.no_such_tag"]
)
def test_never_runs_on_random_weights(encoder):
    with pytest.raises(ctsel.CtselError, match=r"weights|Name the model"):
        embed(EncoderChoice.of(encoder), "cpu", GREY)


@pytest.mark.parametrize(
    "state", [{"conv1.weight": torch.ones(64, 3, 7, 7)}, timm.create_model("resnet34").state_dict()]
)
def test_weights_of_another_network_are_refused(tmp_path, state):
    torch.save(state, tmp_path / "w.pt")
    with pytest.raises(ctsel.CtselError, match="Cannot load the weights"):
        embed(EncoderChoice.of("resnet18", tmp_path / "w.pt"), "cpu", GREY)
