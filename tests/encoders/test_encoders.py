import json
import zipfile

import numpy as np
import open_clip
import pytest
import safetensors.torch
import timm
import torch

import ctsel
from ctsel.encoders import clip, medclip, resnet18
from ctsel.networks.devices import for_inference
from ctsel.networks.resnet import GREY_MEAN, GREY_STD, ResNet
from ctsel.networks.weights import hub_file, read_state, state_hash
from ctsel.pipeline.embedding import describe, embed
from ctsel.pipeline.recipe import EncoderChoice

SWIN, COMMIT = "microsoft/swin-tiny-patch4-window7-224", "d00d478bfaf1f417d34a1186673ad4b4be264c51"
GREY = np.random.default_rng(0).integers(0, 256, (2, 224, 224), np.uint8)


def colour(mean, std):
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (mean, std))
    return (torch.from_numpy(GREY)[:, None].expand(-1, 3, -1, -1) / 255 - mean) / std


@torch.no_grad()
def test_medclip_keys_reproduce_the_transformers_swin(tmp_path):
    from transformers import SwinModel

    projection = torch.randn(512, 768, generator=torch.Generator().manual_seed(0)) / 28
    published = read_state(hub_file(SWIN, COMMIT))
    state = {k.replace("swin.", "vision_model.model.", 1): v for k, v in published.items()}
    state |= {"vision_model.projection_head.weight": projection, "text_model.x": torch.ones(1)}
    with (
        zipfile.ZipFile(tmp_path / "medclip.zip", "w") as archive,
        archive.open("pytorch_model.bin", "w") as file,
    ):
        torch.save(state, file)

    features = embed(EncoderChoice.of("medclip", tmp_path / "medclip.zip"), "cpu", GREY)
    swin = SwinModel.from_pretrained(SWIN, revision=COMMIT).eval()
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


OPENAI = {"mean": open_clip.OPENAI_DATASET_MEAN, "std": open_clip.OPENAI_DATASET_STD}
HALVES = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
VISION = {"image_size": 224, "layers": 1, "width": 64, "patch_size": 32}
TEXT = {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Give open_clip a small architecture with these tags, and random weights for all of them."""

    def add(name, tags, quick_gelu=False, **config):
        config = {"embed_dim": 8, "vision_cfg": VISION, "text_cfg": TEXT} | config
        (tmp_path / f"{name}.json").write_text(json.dumps(config))
        open_clip.add_model_config(tmp_path / f"{name}.json")
        model = open_clip.create_model(name, force_quick_gelu=quick_gelu).eval()
        torch.save(model.state_dict(), weights := tmp_path / "w.pt")
        monkeypatch.setitem(open_clip.pretrained._PRETRAINED, name, tags)
        monkeypatch.setattr(open_clip.factory, "download_pretrained", lambda *_, **__: str(weights))
        return model.requires_grad_(False), weights

    return add


def test_any_open_clip_model_with_local_weights(publish):
    reference, weights = publish("tiny", {"a": HALVES, "b": OPENAI | {"quick_gelu": True}})
    features = embed(EncoderChoice.of("open_clip:tiny", weights), "cpu", GREY)
    assert np.allclose(features, reference.encode_image(colour(**OPENAI)), atol=1e-5)


@pytest.mark.parametrize(("tag", "local"), [("/only", False), ("/only", True), ("", True)])
def test_open_clip_weights_get_the_activation_and_scaling_of_their_tag(publish, tag, local):
    reference, weights = publish("quick", {"only": HALVES | {"quick_gelu": True}}, quick_gelu=True)
    features = embed(EncoderChoice.of(f"open_clip:quick{tag}", local and weights), "cpu", GREY)
    assert np.allclose(features, reference.encode_image(colour(**HALVES)), atol=1e-5)


def test_the_same_weights_have_another_hash_where_a_tag_changes_their_features(publish):
    tags = {"plain": OPENAI, "quick": OPENAI | {"quick_gelu": True}, "halves": HALVES}
    reference, weights = publish("tagged", tags)
    plain, *others = (
        describe(EncoderChoice.of(f"open_clip:tagged/{tag}", weights), "cpu")[2] for tag in tags
    )
    assert plain == state_hash(reference.visual.state_dict())
    assert len({plain, *others}) == 3
    with pytest.raises(ctsel.UsageError, match="Its tags: plain, quick, halves"):
        embed(EncoderChoice.of("open_clip:tagged/quik", weights), "cpu", GREY)


def test_coca_gives_its_pooled_features(publish):
    pooled = {"attentional_pool": True, "attn_pooler_heads": 1, "output_tokens": True}
    reference, weights = publish(
        "coca_tiny",
        {},
        vision_cfg=VISION | pooled,
        text_cfg=TEXT | {"embed_cls": True, "output_tokens": True},
        multimodal_cfg=TEXT | {"attn_pooler_heads": 1},
        custom_text=True,
    )
    features = embed(EncoderChoice.of("open_clip:coca_tiny", weights), "cpu", GREY)
    assert np.allclose(features, reference.visual(colour(**OPENAI))[0], atol=1e-5)


def test_medclips_archive_is_inflated_once(tmp_path, monkeypatch):
    torch.save({str(n): torch.rand(50_000) for n in range(20)}, plain := tmp_path / "w.bin")
    with zipfile.ZipFile(tmp_path / "w.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(plain, "pytorch_model.bin")
    sizes, read = [], zipfile.ZipExtFile.read

    def counted(file, *size):
        sizes.append(len(content := read(file, *size)))
        return content

    monkeypatch.setattr(zipfile.ZipExtFile, "read", counted)
    assert len(medclip._read(tmp_path / "w.zip")) == 20
    assert sum(sizes) == plain.stat().st_size


def test_newer_weights_upstream_are_not_taken(tmp_path, monkeypatch):
    pinned = hub_file(resnet18.REPOSITORY, resnet18.COMMIT)
    repository, newer = tmp_path / pinned.parents[2].name, "f" * 40
    for commit in (resnet18.COMMIT, newer):
        (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "snapshots" / resnet18.COMMIT / pinned.name).symlink_to(pinned)
    (repository / "snapshots" / newer / pinned.name).write_text("other weights")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(newer)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    stem = resnet18.light("", None).module[0].conv1.weight
    assert torch.equal(stem, read_state(pinned)["conv1.weight"].sum(dim=1, keepdim=True))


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
