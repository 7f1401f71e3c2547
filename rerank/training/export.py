"""Write a BERT classifier as an ONNX graph that does only the work that its logits need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rerank.inputs import BERT_INPUTS, MAX_TOKENS
from rerank.recipe import Floats

_FUSED = "com.microsoft"
_MASKED = -10_000.0


def can_export(config: Any) -> bool:
    positions = getattr(config, "position_embedding_type", "absolute")
    return (config.model_type, config.hidden_act, positions) == ("bert", "gelu", "absolute")


def to_onnx(config: Any, weights: Mapping[str, Floats]) -> bytes:
    """`weights` is the state of a BertForSequenceClassification."""
    graph = _Graph(config, weights)
    states = graph.embeddings()
    for number in range(config.num_hidden_layers):
        layer = f"bert.encoder.layer.{number}"
        if number < config.num_hidden_layers - 1:
            attended = graph.attention(layer, states)
        else:
            # Only [CLS] reaches the classifier, so the last layer skips every other token.
            attended, states = graph.first_token_attention(layer, states)
        states = graph.add_and_norm(f"{layer}.attention.output", attended, states)
        inner = graph.op("MatMul", states, graph.matrix(f"{layer}.intermediate.dense"))
        inner = graph.op(
            "BiasGelu", inner, graph.bias(f"{layer}.intermediate.dense"), domain=_FUSED
        )
        states = graph.add_and_norm(f"{layer}.output", inner, states)
    pooled = graph.op("Tanh", graph.linear("bert.pooler.dense", graph.reshape(states, 0, -1)))
    return graph.finish(graph.linear("classifier", pooled))


class _Graph:
    def __init__(self, config: Any, weights: Mapping[str, Floats]) -> None:
        self._config = config
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value, dtype, order="C"), name))
        return name

    def matrix(self, name: str) -> str:
        return self.constant(self._weights[f"{name}.weight"].T)

    def bias(self, name: str) -> str:
        return self.constant(self._weights[f"{name}.bias"])

    def linear(self, name: str, values: str) -> str:
        return self.op("Add", self.op("MatMul", values, self.matrix(name)), self.bias(name))

    def reshape(self, values: str, *shape: int) -> str:
        return self.op("Reshape", values, self.constant(shape, np.int64))

    def embeddings(self) -> str:
        def table(name: str) -> Floats:
            return self._weights[f"bert.embeddings.{name}_embeddings.weight"]

        # The word table is most of the file. It stays in float16, as in model.safetensors.
        words = self.op("Gather", self.constant(table("word"), np.float16), "input_ids")
        types = self.op("Gather", self.constant(table("token_type")), "token_type_ids")
        start, length = self.constant([0], np.int64), self.op("Shape", "input_ids", start=1)
        positions = self.op("Slice", self.constant(table("position")[:MAX_TOKENS]), start, length)
        words = self.op("Cast", words, to=TensorProto.FLOAT)
        return self._norm("bert.embeddings", words, self.op("Add", types, positions))

    def attention(self, layer: str, states: str) -> str:
        parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        return self.op(
            "Attention",
            states,
            self.constant(np.concatenate([self._weights[f"{part}.weight"] for part in parts]).T),
            self.constant(np.concatenate([self._weights[f"{part}.bias"] for part in parts])),
            self.op("Cast", "attention_mask", to=TensorProto.INT32),
            num_heads=self._config.num_attention_heads,
            domain=_FUSED,
        )

    def first_token_attention(self, layer: str, states: str) -> tuple[str, str]:
        """What [CLS] attends to, and its own state.

        The key matrix is applied to its query, and the value matrix to the weighted states, so
        no token needs a key or a value. The key's bias is the same for all, and cancels.
        """
        name, width = f"{layer}.attention.self", self._config.hidden_size
        heads = self._config.num_attention_heads
        keys = self._weights[f"{name}.key.weight"].reshape(heads, -1, width)
        values = self._weights[f"{name}.value.weight"].reshape(heads, -1, width).transpose(0, 2, 1)
        first = self.op("Gather", states, self.constant([0], np.int64), axis=1)
        query = self.reshape(self.linear(f"{name}.query", first), 0, heads, 1, -1)
        probe = self.op("MatMul", query, self.constant(keys / np.sqrt(width / heads)))
        probe = self.reshape(probe, 0, heads, width)
        scores = self.op("FusedMatMul", probe, states, transB=1, domain=_FUSED)
        mask = self.reshape(self.op("Cast", "attention_mask", to=TensorProto.FLOAT), 0, 1, -1)
        penalty = self.op("Mul", self.op("Sub", self.constant(1), mask), self.constant(_MASKED))
        attention = self.op("Softmax", self.op("Add", scores, penalty), axis=-1)
        mixed = self.reshape(self.op("MatMul", attention, states), 0, heads, 1, width)
        attended = self.reshape(self.op("MatMul", mixed, self.constant(values)), 0, 1, width)
        return self.op("Add", attended, self.bias(f"{name}.value")), first

    def add_and_norm(self, name: str, values: str, residual: str) -> str:
        return self._norm(name, self.linear(f"{name}.dense", values), residual)

    def _norm(self, name: str, values: str, residual: str) -> str:
        scale = self.constant(self._weights[f"{name}.LayerNorm.weight"])
        bias = self.bias(f"{name}.LayerNorm")
        # onnxruntime would fuse an Add here into SkipLayerNormalization, which is far slower.
        summed = self.op("Sum", values, residual)
        return self.op(
            "LayerNormalization", summed, scale, bias, epsilon=self._config.layer_norm_eps
        )

    def finish(self, logits: str) -> bytes:
        self._nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self._nodes,
            "reranker",
            [describe(name, TensorProto.INT64, ["pairs", "tokens"]) for name in BERT_INPUTS],
            [describe("logits", TensorProto.FLOAT, ["pairs", self._config.num_labels])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        )
