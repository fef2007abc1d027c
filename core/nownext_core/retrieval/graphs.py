"""The graphs that score items. They are made when a bundle is opened, so that bundles of every release can use them."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, parser

_HEAD = '<ir_version: 9, opset_import: ["" : 18]>'


def integer_graph(columns: NDArray[np.int8], zero: int) -> bytes:
    """The product of bytes with fixed columns, which ONNX Runtime then lays out for the processor only once."""
    model = parser.parse_model(f"""{_HEAD}
        multiply (uint8[B, W] users) => (int32[B, N] sums) <uint8 zero = {{{zero}}}> {{
            sums = MatMulInteger(users, columns, zero)
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(columns, "columns"))
    return bytes(model.SerializeToString())


def score_graph(half: bool) -> bytes:
    """Every item's score. A cell is a row and an item. One that is named twice gets its repeat score once."""
    name, number = ("float16", TensorProto.FLOAT16) if half else ("float", TensorProto.FLOAT)
    return _parsed(f"""
        score (float[B, W] users, {name}[N, W] vectors, int64[C, 2] cells, float[C] repeats)
            => (float[B, N] scores, float[B] highest) <int64[1] items = {{1}}> {{
            rounded = Cast<to = {number}>(users)
            products = Gemm<transB = 1>(rounded, vectors)
            plain = Cast<to = {TensorProto.FLOAT}>(products)
            own = GatherND(plain, cells)
            raised = Add(own, repeats)
            scores = ScatterND(plain, cells, raised)
            highest = ReduceMax<keepdims = 0>(scores, items)
        }}""")


def top_graph() -> bytes:
    """The k best of some rows. A score gets its item's offset, and its cell's value, or else its row's."""
    return _parsed("""
        top (float[B, N] scores, int64[R] rows, float[N] offsets, float[R, 1] of_rows, int64[C, 2] cells,
             float[C] of_cells, int64[1] k) => (float[R, K] best, int64[R, K] items) {
            own = Gather(scores, rows)
            shape = Shape(own)
            usual = Expand(of_rows, shape)
            limits = ScatterND(usual, cells, of_cells)
            total = Sum(own, offsets, limits)
            best, items = TopK(total, k)
        }""")


def cells_graph() -> bytes:
    return _parsed("pick (float[B, N] scores, int64[C, 2] cells) => (float[C] own) { own = GatherND(scores, cells) }")


def with_half_weights(encoder: bytes) -> bytes:
    """Products with the weights become float16. Angles, norms and attention stay as they are."""
    model = onnx.load_from_string(encoder)
    graph, nodes = model.graph, []
    weights = {weight.name: weight for weight in graph.initializer if weight.data_type == TensorProto.FLOAT}
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            nodes.append(node)
            continue
        out, half = node.output[0], numpy_helper.to_array(weights[node.input[1]]).astype("float16")
        graph.initializer.append(numpy_helper.from_array(half, f"{out}_weights"))
        nodes += [
            helper.make_node("Cast", node.input[:1], [f"{out}_input"], to=TensorProto.FLOAT16),
            helper.make_node("MatMul", [f"{out}_input", f"{out}_weights"], [f"{out}_half"]),
            helper.make_node("Cast", [f"{out}_half"], [out], to=TensorProto.FLOAT),
        ]
    used = {name for node in nodes for name in node.input}
    kept = [weight for weight in graph.initializer if weight.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return bytes(model.SerializeToString())


def _parsed(text: str) -> bytes:
    return bytes(parser.parse_model(_HEAD + text).SerializeToString())
