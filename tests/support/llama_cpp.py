"""llama.cpp as a reference: its quantiser, and its logits through libllama's C interface."""

import ctypes
import subprocess
import sys
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import gguf
import numpy as np

PREFIX = Path(sys.prefix)

# Flags for `quantize` that make an expert's size differ by layer, as it does in published mixes.
UNEVEN_EXPERTS = [
    *("--tensor-type", "blk.0.ffn_gate_exps=q8_0"),
    *("--tensor-type", "blk.1.ffn_down_exps=q5_k"),
    *("--tensor-type", "blk.2.ffn_up_exps=q4_0"),
]


def quantize(source, target, kind, *flags):
    command = [PREFIX / "bin" / "llama-quantize", *flags, source, target, kind]
    subprocess.run(command, check=True, capture_output=True)
    return target


def importance_matrix(model, text, target):
    command = [PREFIX / "bin" / "llama-imatrix", "-m", model, "-f", text, "-o", target]
    subprocess.run(
        [*command, "-c", "64", "--chunks", "2", "--no-ppl"], check=True, capture_output=True
    )
    return target


def encode(matrix, kind):
    """The bytes of each row of an F32 array in a ggml type, with all columns equally important."""
    cols = matrix.shape[-1]
    shape = gguf.quants.quant_shape_to_byte_shape(matrix.shape, kind)
    source, target = np.ascontiguousarray(matrix, np.float32), np.empty(shape, np.uint8)
    importance = np.ones(cols, np.float32)
    chunk = _library().ggml_quantize_chunk
    written = chunk(
        kind, source.ctypes, target.ctypes, 0, matrix.size // cols, cols, importance.ctypes
    )
    assert written == target.size
    return target


def logits(path, tokens, exact=False):
    """One row for each token. `exact` keeps attention in F32; otherwise all is at its default."""
    llama = _library()
    model_params = llama.llama_model_default_params()
    model_params.n_gpu_layers = 0
    model = llama.llama_model_load_from_file(bytes(path), model_params)
    assert model, f"llama.cpp refused {path}"

    params = llama.llama_context_default_params()
    params.n_ctx = params.n_batch = len(tokens)
    params.n_threads = params.n_threads_batch = 2
    if exact:
        params.type_k = params.type_v = params.flash_attn_type = 0  # F32, F32, off
    context = llama.llama_init_from_model(model, params)
    assert context, f"llama.cpp made no context for {path}"

    batch = _Batch(n_tokens=len(tokens), token=(c_int32 * len(tokens))(*tokens))
    batch.logits = (c_bool * len(tokens))(*[True] * len(tokens))
    assert llama.llama_decode(context, batch) == 0
    shape = (len(tokens), llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model)))
    result = np.ctypeslib.as_array(llama.llama_get_logits(context), shape).copy()
    llama.llama_free(context)
    llama.llama_model_free(model)
    return result


def _fields(*groups):
    return [(name, kind) for kind, names in groups for name in names.split()]


# These follow llama.h of the build that environment-test.yml pins.
class _ModelParams(ctypes.Structure):
    _fields_ = _fields(
        (c_void_p, "devices tensor_buft_overrides"),
        (c_int32, "n_gpu_layers split_mode main_gpu"),
        (c_void_p, "tensor_split progress_callback progress_callback_user_data kv_overrides"),
        (c_bool, "vocab_only use_mmap use_direct_io use_mlock check_tensors use_extra_bufts"),
        (c_bool, "no_host no_alloc"),
    )


class _ContextParams(ctypes.Structure):
    _fields_ = _fields(
        (c_int32, "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_threads n_threads_batch"),
        (c_int32, "ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
        (c_float, "rope_freq_base rope_freq_scale yarn_ext_factor yarn_attn_factor"),
        (c_float, "yarn_beta_fast yarn_beta_slow"),
        (c_int32, "yarn_orig_ctx"),
        (c_float, "defrag_thold"),
        (c_void_p, "cb_eval cb_eval_user_data"),
        (c_int32, "type_k type_v"),
        (c_void_p, "abort_callback abort_callback_data"),
        (c_bool, "embeddings offload_kqv no_perf op_offload swa_full kv_unified"),
        (c_void_p, "samplers"),
        (c_size_t, "n_samplers"),
    )


class _Batch(ctypes.Structure):
    _fields_ = _fields(
        (c_int32, "n_tokens"),
        (POINTER(c_int32), "token"),
        (c_void_p, "embd pos n_seq_id seq_id"),
        (POINTER(c_bool), "logits"),
    )


@cache
def _library():
    llama = ctypes.CDLL(PREFIX / "lib" / "libllama.so")
    for name, (result, *arguments) in {
        "ggml_backend_reg_by_name": (c_void_p, c_char_p),
        "ggml_backend_unload": (None, c_void_p),
        "ggml_quantize_chunk": (c_size_t, c_int32, c_void_p, c_void_p, *[c_int64] * 3, c_void_p),
        "llama_model_default_params": (_ModelParams,),
        "llama_model_load_from_file": (c_void_p, c_char_p, _ModelParams),
        "llama_model_get_vocab": (c_void_p, c_void_p),
        "llama_vocab_n_tokens": (c_int32, c_void_p),
        "llama_context_default_params": (_ContextParams,),
        "llama_init_from_model": (c_void_p, c_void_p, _ContextParams),
        "llama_decode": (c_int32, c_void_p, _Batch),
        "llama_get_logits": (POINTER(c_float), c_void_p),
        "llama_free": (None, c_void_p),
        "llama_model_free": (None, c_void_p),
    }.items():
        function = getattr(llama, name)
        function.restype, function.argtypes = result, arguments
    # The comparison is with llama.cpp's own CPU kernels. Given BLAS, it would leave them aside for
    # a prompt, and multiply dequantised weights in F32.
    for backend in (b"BLAS", b"Vulkan"):
        if registered := llama.ggml_backend_reg_by_name(backend):
            llama.ggml_backend_unload(registered)
    llama.llama_backend_init()
    return llama
