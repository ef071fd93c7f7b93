"""The sampler's distribution against the logits processors that transformers' generate() runs."""

import json
import subprocess

import numpy as np
import pytest
import torch
import transformers

# In the order in which generate() applies them.
PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}

SETTINGS = [
    {},
    {"temperature": 0.05},
    {"temperature": 3.0},
    {"top_k": 1},
    {"top_k": 300_000},
    {"top_p": 0.0},
    {"top_p": 0.8},
    {"min_p": 0.02},
    {"min_p": 1.0},
    {"repetition_penalty": 1.7},
    {"top_k": 20, "top_p": 0.95},
    {"top_p": 0.7, "min_p": 0.01, "temperature": 1.5},
    {"repetition_penalty": 1.2, "temperature": 0.7, "top_k": 50, "top_p": 0.9, "min_p": 0.05},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("vocabulary", "spread"), [(7, 1), (1001, 0.3), (248_320, 4)])
def test_distribution_matches_transformers(build_dir, settings, vocabulary, spread):
    rng = np.random.default_rng(vocabulary)
    logits = (spread * rng.standard_normal(vocabulary)).astype(np.float32)
    ranked = np.argsort(logits).tolist()
    prompt, output = [ranked[-1], ranked[0], ranked[-1]], [ranked[-3], ranked[-1], ranked[1]]

    scores = torch.tensor(logits, dtype=torch.float64)[None]
    for name, processor in PROCESSORS.items():
        if name in settings:
            scores = processor(settings[name])(torch.tensor([prompt + output]), scores)
    expected = scores.softmax(-1)[0].numpy()

    case = {"logits": logits.tolist(), "prompt": prompt, "output": output, **settings}
    probe = build_dir / "tests" / "sampler_probe"
    result = subprocess.run(probe, input=json.dumps(case).encode(), capture_output=True, check=True)
    weights = np.frombuffer(result.stdout, np.float32).astype(np.float64)
    np.testing.assert_allclose(weights / weights.sum(), expected, rtol=5e-5, atol=1e-30)
