"""The frozen model: SmolLM2 on the CPU, through CTranslate2 at 8 bits.

Run this file to download and convert the weights; later starts load the cached copy.
"""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
from tokenizers import Tokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = "<|im_end|>"


@dataclass(frozen=True)
class Completion:
    """The model's replies to one conversation, and the tokens that they took."""

    replies: list[str]
    tokens: int


class Model:
    """Runs a small language model on the CPU, so that the demo needs no API key."""

    def __init__(self, seed: int) -> None:
        folder = prepare()
        ctranslate2.set_random_seed(seed)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=1)

    def chat(
        self,
        system: str,
        conversations: list[list[tuple[str, str]]],
        *,
        samples: int,
        temperature: float,
        max_tokens: int,
    ) -> list[Completion]:
        """Continue each conversation of (role, text) turns `samples` times.

        Tokens are counted as a hosted model bills them: the whole prompt for every sample.
        """
        shared = self._split(_turn("system", system))
        prompts = [
            self._split("".join(_turn(*turn) for turn in turns) + "<|im_start|>assistant\n")
            for turns in conversations
        ]
        results = self._generator.generate_batch(
            prompts,
            static_prompt=shared,
            include_prompt_in_result=False,
            max_length=max_tokens,
            num_hypotheses=samples,
            sampling_topk=10,
            sampling_temperature=max(temperature, 0.01),
            end_token=END_OF_TURN,
        )
        return [
            Completion(
                [self._tokenizer.decode(ids) for ids in result.sequences_ids],
                sum(len(shared) + len(prompt) + len(ids) for ids in result.sequences_ids),
            )
            for prompt, result in zip(prompts, results, strict=True)
        ]

    def _split(self, text: str) -> list[str]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).tokens)


def _turn(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}{END_OF_TURN}\n"


def prepare() -> Path:
    """Return the folder of the converted model, making it on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "git-evolve"
    folder = cache / NAME.replace("/", "--")
    if not folder.exists():
        from huggingface_hub import snapshot_download

        files = ["config.json", "tokenizer.json", "model.safetensors"]
        source = Path(snapshot_download(NAME, allow_patterns=files))
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            converted = Path(scratch, "model")
            converted.mkdir()
            _convert(source, converted)
            shutil.move(converted, folder)
    return folder


def _convert(source: Path, target: Path) -> None:
    """Write Llama-shaped safetensors weights in CTranslate2's format, without torch."""
    import ml_dtypes  # noqa: F401  (teaches numpy to read bfloat16)
    from ctranslate2 import specs
    from safetensors.numpy import load_file

    config = json.loads((source / "config.json").read_text())
    stored = load_file(source / "model.safetensors")
    weights = {name.removesuffix(".weight"): w.astype("float32") for name, w in stored.items()}
    spec = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        activation=specs.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config["rope_theta"],
        num_heads_kv=config["num_key_value_heads"],
    )
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = decoder.projection.weight = weights["model.embed_tokens"]
    decoder.layer_norm.gamma = weights["model.norm"]
    for index, layer in enumerate(decoder.layer):
        _fill_layer(layer, weights, f"model.layers.{index}.")
    vocabulary = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    spec.register_vocabulary(sorted(vocabulary, key=vocabulary.__getitem__))
    spec.config.bos_token, spec.config.eos_token = "<|im_start|>", END_OF_TURN
    spec.config.unk_token = "<|endoftext|>"
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copy(source / "tokenizer.json", target)


def _fill_layer(layer: Any, weights: dict[str, Any], prefix: str) -> None:
    import numpy

    attention, ffn = layer.self_attention, layer.ffn
    attention.layer_norm.gamma = weights[prefix + "input_layernorm"]
    attention.linear[0].weight = numpy.concatenate(
        [weights[f"{prefix}self_attn.{part}_proj"] for part in "qkv"]
    )
    attention.linear[1].weight = weights[prefix + "self_attn.o_proj"]
    ffn.layer_norm.gamma = weights[prefix + "post_attention_layernorm"]
    ffn.linear_0.weight = weights[prefix + "mlp.gate_proj"]
    ffn.linear_0_noact.weight = weights[prefix + "mlp.up_proj"]
    ffn.linear_1.weight = weights[prefix + "mlp.down_proj"]


if __name__ == "__main__":
    print(prepare())
