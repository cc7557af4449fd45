"""The model and the data that every framework's script trains on."""

import json
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

BATCH = 4
STEPS = 12
VOCABULARY = 32


def language_model():
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    return LlamaForCausalLM(config)


def examples():
    """Returns one epoch for two ranks. Each example counts upwards, so that there is something to learn."""
    texts = [(torch.arange(16) + first) % VOCABULARY for first in range(2 * BATCH * STEPS)]
    return [{"input_ids": text, "labels": text} for text in texts]


def save_results(rank, losses, model):
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    Path(f"results-{rank}.json").write_text(json.dumps({"losses": losses, "weights": weights}))
