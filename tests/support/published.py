"""Configs and chat templates as the models' makers published them. None is in the repository."""

from pathlib import Path

import httpx
import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache

# A file is named MODEL/FILE, and is the FILE of this repository.
REPOSITORIES = {
    "deepseek-v4-flash": "deepseek-ai/DeepSeek-V4-Flash",
    "deepseek-v4-pro": "deepseek-ai/DeepSeek-V4-Pro",
    "glm-5.2": "zai-org/GLM-5.2",
    "glm-5.3": "zai-org/GLM-5.3",
    "gpt-oss": "openai/gpt-oss-20b",
    "qwen3.6-35b-a3b": "Qwen/Qwen3.6-35B-A3B",
    "qwen3.6-35b-a3b/dense-27b": "Qwen/Qwen3.6-27B",
    "qwen3.8-27b": "Qwen/Qwen3.8-27B",
    "qwen3.8-flash-next": "Qwen/Qwen3.8-Flash-Next",
}
# Each of these is the config.json of another release of its model.
OTHER_CONFIGS = {
    "deepseek-v4-flash/config.0731.json": "deepseek-ai/DeepSeek-V4-Flash-0731",
    "deepseek-v4-flash/config.nvfp4.json": "nvidia/DeepSeek-V4-Flash-NVFP4",
    "glm-5.2/config.fp8.json": "zai-org/GLM-5.2-FP8",
    "glm-5.2/config.nvfp4.json": "nvidia/GLM-5.2-NVFP4",
    "qwen3.6-35b-a3b/config.nvfp4.json": "nvidia/Qwen3.6-35B-A3B-NVFP4",
    "qwen3.6-35b-a3b/dense-27b/config.nvfp4.json": "nvidia/Qwen3.6-27B-NVFP4",
}


def hub_location(name):
    """The repository that has the file, and the file's path in it."""
    model, _, file = name.rpartition("/")
    if name in OTHER_CONFIGS:
        return OTHER_CONFIGS[name], "config.json"
    if model == "deepseek-v4-flash/encoding-vectors":
        return "deepseek-ai/DeepSeek-V4-Flash-0731", f"encoding/tests/{file}"
    return REPOSITORIES[model], file


class PublishedFiles:
    """Maps a name to a path: in `folder` if the file is there, or else in the hub's cache.

    Once the hub has refused a file it is not asked again, since each failure can take a timeout.
    """

    def __init__(self, folder, cache_dir=None, endpoint=None):
        self._folder = folder
        self._cache_dir = cache_dir
        self._endpoint = endpoint
        self._refusal = None

    def __call__(self, name):
        location = hub_location(name)
        if (self._folder / name).is_file():
            return self._folder / name
        if isinstance(cached := try_to_load_from_cache(*location, self._cache_dir), str):
            return Path(cached)
        if not self._refusal:
            try:
                options = {"cache_dir": self._cache_dir, "endpoint": self._endpoint}
                return Path(hf_hub_download(*location, **options))
            except (OSError, httpx.HTTPError) as error:
                self._refusal = f"the hub did not serve {location[0]}: {type(error).__name__}"
        pytest.skip(self._refusal)
