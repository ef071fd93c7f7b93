"""Which files a hub id means, in the listings of real repositories.

The listings, and what each tag selects, are from those that llama.cpp f5e6915c2 pins in its
tests/test-model-resolution.cpp. Where it takes whichever of several models is listed first,
Spillway asks for a tag.
"""

import pytest

from checkpoint.mock_hub import REPO, MockHub
from checkpoint.test_hub import Client, contents, placeholders

NOTHING, AMBIGUOUS = "has no", "has several GGUF models"


def expand(names, model=""):
    """Puts `model` for each *, and "NAME/3" becomes the three parts of a split model."""
    files = []
    for name in names.replace("*", model).split():
        stem, _, count = name.rpartition("/")
        if count.isdigit():
            files += [f"{stem}-{n + 1:05}-of-{count:0>5}.gguf" for n in range(int(count))]
        else:
            files.append(f"{name}.gguf")
    return files


# Repository: the model's name, its files, and what each tag selects, with the model first.
REPOSITORIES = {
    "ggml-org/Qwen3.6-27B-GGUF": (
        "Qwen3.6-27B",
        "*-BF16 *-Q4_K_M *-Q8_0 dflash-*-BF16 dflash-*-Q8_0 mmproj-*-BF16 mmproj-*-Q8_0"
        " mtp-*-BF16 mtp-*-Q4_0 mtp-*-Q8_0",
        {
            "": "*-Q4_K_M mtp-*-Q4_0",
            "Q4_K_M": "*-Q4_K_M mtp-*-Q4_0",
            "Q8_0": "*-Q8_0 mtp-*-Q8_0",
            "BF16": "*-BF16 mtp-*-BF16",
            "Q4_0": NOTHING,
        },
    ),
    "ggml-org/Qwen3-1.7B-GGUF": (
        "Qwen3-1.7B",
        "*-Q4_K_M *-Q8_0 *-f16",
        {"": "*-Q4_K_M", "Q8_0": "*-Q8_0", "F16": "*-f16"},
    ),
    "unsloth/DeepSeek-V4-Flash-0731-GGUF": (
        "DeepSeek-V4-Flash-0731",
        "UD-IQ1_M/*-UD-IQ1_M/3 UD-IQ4_NL/*-UD-IQ4_NL/4 UD-Q8_K_XL/*-UD-Q8_K_XL/5"
        " dspark-*-Q8_0 dspark/dspark-*-BF16",
        {
            "": AMBIGUOUS,
            "Q8_0": NOTHING,
            "UD-IQ1_M": "UD-IQ1_M/*-UD-IQ1_M/3",
            "UD-Q8_K_XL": "UD-Q8_K_XL/*-UD-Q8_K_XL/5",
        },
    ),
    "unsloth/GLM-5.3-GGUF": (
        "GLM-5.3",
        "BF16/*-BF16/33 Q8_0/*-Q8_0/17 UD-IQ4_XS/*-UD-IQ4_XS/9 UD-Q6_K_XL/*-UD-Q6_K_XL/16",
        {"": "Q8_0/*-Q8_0/17", "UD-Q6_K_XL": "UD-Q6_K_XL/*-UD-Q6_K_XL/16"},
    ),
    "antirez/glm-5.3-gguf": (
        "GLM-5.3-UD-IQ2_XXS_RoutedIQ2XXS_blk78Q2K",
        "*",
        {"": "*", "UD-IQ2_XXS_ROUTEDIQ2XXS_BLK78Q2K": "*"},
    ),
    "unsloth/Qwen3.6-35B-A3B-MTP-GGUF": (
        "Qwen3.6-35B-A3B",
        "BF16/*-BF16/2 *-Q8_0 *-UD-Q3_K_M *-UD-Q8_K_XL mmproj-BF16 mmproj-F16 mmproj-F32",
        {"": "*-Q8_0", "BF16": "BF16/*-BF16/2", "UD-Q8_K_XL": "*-UD-Q8_K_XL", "F16": NOTHING},
    ),
    "unsloth/Qwen3.8-Flash-Next-GGUF": (
        "Qwen3.8-Flash-Next",
        "BF16/*-BF16/8 MTP/mtp-*-BF16 MTP/mtp-*-Q4_K_M MTP/mtp-*-Q8_0 MTP/mtp-*-shared-BF16"
        " MTP/mtp-*-shared-Q4_K_M MTP/mtp-*-shared-Q8_0 Q8_0/*-Q8_0/6 UD-IQ4_XS/*-UD-IQ4_XS/3"
        " UD-Q6_K_XL/*-UD-Q6_K_XL/6 mmproj-BF16 mmproj-F16 mtp-*-Q8_0",
        {
            "": "Q8_0/*-Q8_0/6 mtp-*-Q8_0",
            "Q4_K_M": NOTHING,
            "BF16": "BF16/*-BF16/8 mtp-*-Q8_0",
            "UD-Q6_K_XL": "UD-Q6_K_XL/*-UD-Q6_K_XL/6 mtp-*-Q8_0",
        },
    ),
    "ajgazin/Swift-Qwen3.8-27B-Uncensored-Dynamic-MTP-GGUF": (
        "Swift-Qwen3.8-27B-Uncensored",
        "*-Dynamic-MTP-UD-IQ3_S *-Dynamic-MTP-UD-Q4_K_XL *-MTP-BF16 mmproj-BF16",
        {"": AMBIGUOUS, "UD-IQ3_S": "*-Dynamic-MTP-UD-IQ3_S", "BF16": "*-MTP-BF16"},
    ),
    "bytkim/Qwen3.8-27B-pi-GGUF": (
        "Qwen3.8-27B",
        "*-pi-Q4_K_M *-pi-Q8_0 dflash2/*-DFlash2-Q4_K_M dflash2/*-DFlash2-Q8_0 mtp/mtp-*-pi-Q8_0",
        {"": "*-pi-Q4_K_M", "Q8_0": "*-pi-Q8_0"},
    ),
    # These two stand for layouts, and not for one repository.
    "companions named in the middle": (
        "model",
        "mmproj-*-f16 *-mtp-BF16 *-mtp-Q8_0 Q3_K_M/*-Q3_K_M/3 Q8_0/*-Q8_0/2",
        {"Q3_K_M": "Q3_K_M/*-Q3_K_M/3 *-mtp-Q8_0"},
    ),
    "every kind of companion": (
        "model",
        "*-Q8_0 mtp-*-Q8_0 dflash-*-Q8_0 eagle3-*-Q8_0 dspark-*-Q8_0",
        {"Q8_0": "*-Q8_0 mtp-*-Q8_0"},
    ),
}


@pytest.fixture
def hub():
    hub = MockHub()
    yield hub
    hub.close()


@pytest.fixture
def client(build_dir, tmp_path, hub):
    return Client(build_dir / "tests" / "hub_probe", tmp_path, hub.url)


def assert_selects(client, hub, tag, expected):
    model = f"{REPO}:{tag}" if tag else REPO
    snapshot = client.repo / "snapshots" / hub.commit
    assert client.run("resolve", model) == snapshot / expected[0]
    assert contents(snapshot) == {name: hub.files[name] for name in expected}
    hub.requests.clear()
    assert client.run("resolve", model) == snapshot / expected[0]
    assert hub.requests == []


@pytest.mark.parametrize(
    ("repository", "tag"), [(name, tag) for name, entry in REPOSITORIES.items() for tag in entry[2]]
)
def test_resolves_as_llama_cpp_does(client, hub, repository, tag):
    model, names, selections = REPOSITORIES[repository]
    hub.files = placeholders(expand(names, model))
    if selections[tag] in (NOTHING, AMBIGUOUS):
        assert selections[tag] in client.error("resolve", f"{REPO}:{tag}" if tag else REPO)
    else:
        assert_selects(client, hub, tag, expand(selections[tag], model))


LONG = "m-" + "Layers37-42Q4KExperts-" * 8 + "imatrix"


@pytest.mark.parametrize(
    ("tag", "selected"),
    [
        ("m-Q8_0.gguf", "m-Q8_0 mtp-m-Q8_0"),
        ("tuned-m-Q8_0.gguf", "tuned-m-Q8_0 mtp-m-Q8_0"),
        ("old/m-Q8_0.gguf", "old/m-Q8_0"),
        ("m-BF16-00002-of-00002.gguf", "BF16/m-BF16/2 mtp-m-Q8_0"),
        ("mtp-m-Q8_0.gguf", "mtp-m-Q8_0"),
        ("m+v2_(final).gguf", "m+v2_(final) mtp-m-Q8_0"),
        (LONG + ".gguf", LONG + " mtp-m-Q8_0"),
        (LONG, LONG + " mtp-m-Q8_0"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_name_selects_that_file(client, hub, tag, selected):
    names = f"m-Q8_0 tuned-m-Q8_0 old/m-Q8_0 BF16/m-BF16/2 mtp-m-Q8_0 m+v2_(final) {LONG}"
    hub.files = placeholders(expand(names))
    assert_selects(client, hub, tag, expand(selected))


def test_an_ambiguous_tag_lists_names_that_work(client, hub):
    hub.files = placeholders(expand("a/m-Q8_0/2 b/m-Q8_0/2 m-draft-Q8_0"))
    advised = client.error("pull", f"{REPO}:Q8_0").partition("one of ")[2].split(", ")
    assert len(advised) == 3
    for name in advised:
        assert client.run("pull", f"{REPO}:{name}") == client.repo / "snapshots" / hub.commit / name


def test_says_which_model_an_id_without_a_tag_means(client, hub):
    hub.files = placeholders(expand("m-BF16 m-Q8_0"))
    client.run("pull")
    assert f"it means {REPO}:Q8_0" in client.warnings


def test_whole_models_may_have_mtp_in_their_names(client, hub):
    hub.files = placeholders(expand("m-mtp-Q4_K_M m-mtp-Q8_0"))
    assert_selects(client, hub, "Q8_0", ["m-mtp-Q8_0.gguf"])


def test_a_second_whole_model_is_no_companion(client, hub):
    hub.files = placeholders(expand("m-Q8_0 m-mtp-Q8_0 m-mtp-Q2_K"))
    hub.padded["m-mtp-Q8_0.gguf"] = 20 << 30
    assert_selects(client, hub, "Q8_0", ["m-Q8_0.gguf"])
    hub.padded.clear()
    hub.files["README.md"] = b"a new revision"
    assert client.run("pull", f"{REPO}:mtp-Q8_0").name == "m-mtp-Q8_0.gguf"


def test_a_model_without_its_companion_needs_no_hub_until_it_is_pulled(client, hub):
    hub.files = placeholders(expand("m-Q8_0 mtp-m-Q8_0"))
    model = client.run("pull")
    companion = model.with_name("mtp-m-Q8_0.gguf")
    companion.resolve().unlink()
    companion.unlink()
    hub.requests.clear()
    assert client.run("resolve") == model
    assert hub.requests == []
    client.run("pull")
    assert companion.exists()
