"""A small sentence-embedding model that runs on the CPU."""

from __future__ import annotations

import os
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..log.files import StrPath, checked_path
from ..protocol.errors import LamportError

_NEEDED = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MOST_TOKENS = 256


class OnnxEmbedder:
    """For a memory's `embed`. It loads its model at the first call, and so never in a replay.

    Args:
        model: A name on the Hugging Face hub, or a folder. Either has `tokenizer.json` and `onnx/model.onnx`,
            of a model whose token vectors are meant to be averaged.
    """

    def __init__(self, model: StrPath = "Xenova/all-MiniLM-L6-v2") -> None:
        self._model = os.fspath(checked_path(model, "model"))
        if not all(map(find_spec, _NEEDED)):
            raise LamportError("OnnxEmbedder needs: pip install 'autogen-lamport[embed]'")

    def _file(self, name: str) -> str:
        from huggingface_hub import hf_hub_download

        return str(
            Path(self._model, name) if Path(self._model).is_dir() else hf_hub_download(self._model, name)
        )

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        try:
            tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
            session = InferenceSession(self._file("onnx/model.onnx"), providers=["CPUExecutionProvider"])
        except Exception as error:  # the libraries have no base class for theirs
            needs = "a folder or a model on the hub, with tokenizer.json and onnx/model.onnx"
            raise LamportError(f"cannot load {self._model}, which must be {needs}: {error}") from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_TOKENS)
        return tokenizer, session

    def __call__(self, texts: list[str]) -> list[list[float]]:
        import numpy

        tokenizer, session = self._loaded
        vectors = []
        for text in texts:  # one at a time, since padding costs a CPU more than batching saves
            tokens = tokenizer.encode(text)
            given = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            inputs = {each.name: numpy.array([given[each.name]], "int64") for each in session.get_inputs()}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0).tolist())
        return vectors
