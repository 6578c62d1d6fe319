"""A model from Hugging Face with Llama's architecture, served by llama.cpp on loopback."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
import ml_dtypes  # noqa: F401 (it lets safetensors read bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def converted(name, folder, programs):
    """The weights at 8 bits. llama.cpp's own converter needs PyTorch."""
    small = folder / f"{name.replace('/', '--')}.gguf"
    if not small.exists():
        folder.mkdir(parents=True, exist_ok=True)
        whole, unfinished = folder / "f16.gguf", folder / "unfinished.gguf"
        write_gguf(Path(snapshot_download(name, allow_patterns=FILES)), whole)
        command = [programs / "llama-quantize", whole, unfinished, "Q8_0"]
        subprocess.run(command, check=True, capture_output=True)
        whole.unlink()
        unfinished.rename(small)
    return small


def write_gguf(source, target):
    config, tokenizer, chat = (json.loads((source / name).read_bytes()) for name in FILES[:3])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, config, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(source / FILES[3], "numpy") as weights:
        for name in weights.keys():  # noqa: SIM118 (it is no dict)
            tensor = weights.get_tensor(name)
            tensor = tensor.astype(np.float16 if tensor.ndim > 1 else np.float32)
            if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves a head's halves
                tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2)
                tensor = tensor.reshape(-1, tensor.shape[-1])
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, config, tokenizer, chat):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])


@contextmanager
def serving(weights, programs, log):
    """Yields the server's `base_url`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [programs / "llama-server", "--model", weights, "--jinja", "--parallel", "1"]
    # conda-forge's build has no AVX, and is then far slower with numbers of 16 bits.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while not is_up(url := f"http://127.0.0.1:{port}/v1"):
                assert server.poll() is None, f"llama-server stopped; see {log}"
                time.sleep(0.5)
            yield url
        finally:
            server.terminate()


def is_up(url):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False
