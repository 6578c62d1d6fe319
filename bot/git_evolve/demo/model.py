"""The demo's model: SmolLM2 on the CPU, through CTranslate2 at 8 bits."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import ctranslate2
import numpy
from tokenizers import Tokenizer

from git_evolve.demo.server import ChatRequest, Completion, Reply
from git_evolve.errors import OutageError

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_END_OF_TURN = "<|im_end|>"
_CONTEXT_TOKENS = 8192
_CALLS_AT_ONCE = 2
_MOST_CACHED_PROMPTS = 16


class Model:
    """Answers chat requests, from any thread. The first one on a machine downloads the weights."""

    def __init__(self) -> None:
        self._folder = _fetch()
        self._tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        self._load()

    def _load(self) -> None:
        self._cached_prompts: set[str] = set()
        self._generator = ctranslate2.Generator(
            str(self._folder), compute_type="int8", inter_threads=_CALLS_AT_ONCE, intra_threads=1
        )

    def complete(self, request: ChatRequest) -> Completion:
        turns = [f"<|im_start|>{m.role}\n{m.content}{_END_OF_TURN}\n" for m in request.messages]
        system = turns.pop(0) if request.messages[0].role == "system" else ""
        shared, rest = self._split(system), self._split("".join(turns) + "<|im_start|>assistant\n")
        if len(shared) + len(rest) + request.max_tokens > _CONTEXT_TOKENS:
            raise ValueError(f"The request is too long for a context of {_CONTEXT_TOKENS} tokens.")
        # CTranslate2 keeps its state after each system prompt, and only a new generator frees it.
        if len(self._cached_prompts | {system}) > _MOST_CACHED_PROMPTS:
            self._load()
        self._cached_prompts.add(system)
        written: dict[int, list[int]] = defaultdict(list)

        def is_stopped(step: Any) -> bool:
            written[step.hypothesis_id].append(step.token_id)
            text = self._tokenizer.decode(written[step.hypothesis_id])
            return any(stop in text for stop in request.stop)

        self._generator.generate_batch(
            [rest],
            static_prompt=shared,
            include_prompt_in_result=False,
            max_length=request.max_tokens,
            num_hypotheses=request.n,
            sampling_topk=10,
            sampling_temperature=max(request.temperature, 1e-6),
            end_token=_END_OF_TURN,
            callback=is_stopped,
        )
        replies = [self._reply(ids, request.stop) for ids in written.values()]
        return Completion(replies, len(shared) + len(rest), sum(map(len, written.values())))

    def _reply(self, ids: list[int], stops: list[str]) -> Reply:
        text = whole = self._tokenizer.decode(ids)
        for stop in stops:
            text = text.partition(stop)[0]
        has_ended = text != whole or ids[-1] == self._tokenizer.token_to_id(_END_OF_TURN)
        return text, "stop" if has_ended else "length"

    def _split(self, text: str) -> list[str]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).tokens)


def _fetch() -> Path:
    """Returns the folder of the converted model, and makes it on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "git-evolve"
    folder = cache / NAME.replace("/", "--")
    if not folder.exists():
        source = _download()
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            converted = Path(scratch, "model")
            converted.mkdir()
            _convert(source, converted)
            shutil.move(converted, folder)
    return folder


def _download() -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    try:
        return Path(snapshot_download(NAME, allow_patterns=files))
    except Exception as error:  # its own kinds, and those of whichever HTTP library it uses
        raise OutageError(
            f"Could not fetch the demo's model from huggingface.co: {error}\n"
            "Check the connection, and try again."
        ) from error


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
    spec.config.bos_token, spec.config.eos_token = "<|im_start|>", _END_OF_TURN
    spec.config.unk_token = "<|endoftext|>"
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copy(source / "tokenizer.json", target)


def _fill_layer(layer: Any, weights: dict[str, Any], prefix: str) -> None:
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
