"""Tiny wav2vec2 recognisers with random weights, saved as transformers saves real ones."""

import json

import torch
import transformers

UNITS = ["<pad>", "<unk>", "|", "A", "B", "C"]


def tiny_recogniser(folder, seed=0, **changes):
    """Its frames are those of the real ones, 25 ms every 20, and it often ends a word."""
    settings = {
        "vocab_size": len(UNITS),
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "conv_dim": (8, 8),
        "conv_kernel": (160, 4),
        "conv_stride": (80, 4),
        "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 2,
        "initializer_range": 0.3,
    }
    torch.manual_seed(seed)
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**settings | changes)).eval()
    with torch.no_grad():
        model.lm_head.bias -= model(torch.randn(1, 32_000)).logits.mean((0, 1))
        model.lm_head.bias[UNITS.index("|")] += 0.7
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({unit: index for index, unit in enumerate(UNITS)}))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder
