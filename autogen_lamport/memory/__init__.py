"""A memory that knows where each item came from, forgets, and learns."""

from .items import Item
from .memory import Memory
from .onnx import OnnxEmbedder

__all__ = ["Item", "Memory", "OnnxEmbedder"]
