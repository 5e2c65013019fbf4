"""What ONNX's node tests leave out, against ONNX Runtime: old opsets, corners, and its own ops."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import frit.onnx
from onnx_cases import RANDOM, compare, floats, make_node_model

MS = "com.microsoft."
f32, i32, i64, u8 = np.float32, np.int32, np.int64, np.uint8


def codes(*shape, dtype=u8):
    # ONNX Runtime's products saturate for larger codes on a CPU without VNNI.
    return RANDOM.integers(0, 100, shape).astype(dtype)


def case(op, *inputs, **options):
    return pytest.param(op, inputs, options, id=op.removeprefix(MS))


def quantized(*shape, scale=0.05, zero=40):
    return codes(*shape), f32(scale), u8(zero)


def recurrent(gates):
    weights = floats(2, gates * 4, 3), floats(2, gates * 4, 4), floats(2, gates * 8)
    return floats(5, 3, 3), *weights, i32([5, 2, 3]), floats(2, 3, 4)


BOTH_WAYS = dict(direction="bidirectional", hidden_size=4)
KEYS = i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
TURNS = np.cos(floats(12, 8)), np.sin(floats(12, 8))
BOXES = RANDOM.uniform(0, 9, (2, 40, 4)).astype(f32)
HEADS = dict(num_heads=4, kv_num_heads=2, outputs=3)

CASES = [
    case("Softmax", floats(2, 3, 4), opset=11),
    case("LogSoftmax", floats(2, 3, 4), opset=11, axis=0),
    case("Clip", floats(9), opset=9, min=-0.5),
    case("Pad", floats(3, 4), opset=9, pads=[1, 0, 2, 3], value=1.5),
    case("Pad", floats(3, 4), i64([2, 3, 1, 2]), mode="reflect"),
    case("Pad", floats(5, 4), i64([-1, 2, 2, -1]), mode="edge"),
    case("Slice", floats(5, 6), opset=9, starts=[1, -4], ends=[2**62, -1]),
    case("Slice", floats(7), i64([-2]), i64([-(2**63)]), i64([0]), i64([-3])),
    case("Split", floats(2, 7), opset=11, axis=1, split=[3, 4], outputs=2),
    case("Squeeze", floats(1, 3, 1), opset=11),
    case("TopK", floats(3, 9), opset=9, k=4, outputs=2),
    case("ReduceMean", i32([[-7, 2], [4, 5]]), opset=11, axes=[1]),
    case("ReduceMean", i32([2**30] * 3)),
    case("ReduceL2", i32([60_000, 80_000])),
    case("Range", f32(0), f32(0.3), f32(0.1)),
    case("Pad", floats(2, 2), i64([]), f32(0), i64([])),
    case("ScatterND", np.bool_([1, 0, 0]), i64([[0], [1]]), np.bool_([1, 1]), reduction="add"),
    case("Resize", floats(1, 1, 2, 0), None, f32([1, 1, 2, 2])),
    case("Det", floats(2, 0, 0)),
    case("Div", i64([-7, 7, -7]), i64([2, -2, -2])),
    case("Pow", floats(5).astype(np.float64) ** 2, f32(0.3)),
    case("Upsample", floats(1, 2, 3, 3), opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", floats(1, 2, 3, 3), f32([1, 1, 2, 2]), opset=9, mode="linear"),
    case("Resize", floats(1, 2, 5, 5), f32([1, 1, 1.5, 2]), opset=10),
    case("Resize", floats(1, 1, 9, 7), f32([1, 1, 0.6, 0.4]), opset=10),
    case("Resize", floats(1, 1, 10, 7), None, f32([1, 1, 0.7, 1.3]), mode="cubic"),
    case(
        "Resize",
        *(floats(1, 1, 4, 6), f32([]), f32([]), i64([1, 1, 7, 4])),
        opset=11,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
    case("Conv", floats(1, 4, 9), floats(6, 2, 3), group=2, auto_pad="SAME_LOWER", strides=[2]),
    case("ConvTranspose", floats(2, 4, 5), floats(4, 3, 4), floats(6), group=2, pads=[1, 2]),
    case("ConvTranspose", floats(1, 2, 5), floats(2, 3, 4), strides=[2], auto_pad="SAME_LOWER"),
    case(
        "AveragePool",
        floats(1, 2, 5),
        kernel_shape=[2],
        strides=[2],
        ceil_mode=1,
        count_include_pad=1,
    ),
    case("MaxPool", floats(2, 3, 5, 6), kernel_shape=[2, 3], storage_order=1, outputs=2),
    case("Einsum", floats(2, 3, 4), floats(4, 5), floats(1, 5), equation="bij,jk,bk->ib"),
    case("Det", floats(3, 5, 5)),
    case("DFT", floats(2, 400, 1), None, i64(1), onesided=1, tolerance=1e-4),
    case("DFT", floats(1, 134, 2), i64(130), i64(1), inverse=1, tolerance=1e-4),
    case("GatherND", floats(2, 3, 4, 5), i64([[[1, -1]], [[0, 2]]]), batch_dims=1),
    case("Unique", codes(30, 2, dtype=i64) % 3, axis=0, sorted=0, outputs=4),
    case("NonMaxSuppression", BOXES, floats(2, 3, 40), i64([2**63 - 1]), f32([0.3]), f32([-1])),
    case("RNN", *recurrent(1), outputs=2, activations=["Relu", "Tanh"], **BOTH_WAYS),
    case("GRU", *recurrent(3), outputs=2, linear_before_reset=1, **BOTH_WAYS),
    case("LSTM", *recurrent(4), floats(2, 3, 4), floats(2, 12), outputs=3, clip=1.5, **BOTH_WAYS),
    case(
        "MatMulInteger",
        codes(2, 3, 70),
        codes(70, 5, dtype=np.int8),
        u8(9),
        codes(5, dtype=np.int8),
    ),
    case("ConvInteger", codes(1, 4, 5, 5), codes(6, 2, 3, 3), u8(9), u8(3), group=2, pads=[1] * 4),
    case("DynamicQuantizeLinear", np.zeros(4, f32), outputs=3),
    case("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8), epsilon=1e-3),
    case(MS + "Gelu", floats(9)),
    case(MS + "BiasGelu", floats(2, 9), floats(9)),
    case(MS + "FastGelu", floats(2, 9), floats(9)),
    case(MS + "QuickGelu", floats(9)),
    case(MS + "FusedMatMul", floats(2, 4, 3), floats(2, 5, 4), transA=1, transB=1, alpha=0.5),
    case(
        MS + "SkipLayerNormalization",
        floats(2, 3, 8),
        floats(2, 3, 8),
        *floats(3, 8),
        outputs=["y", "", "", "sum"],
    ),
    case(
        MS + "SkipSimplifiedLayerNormalization",
        *floats(2, 2, 3, 8),
        floats(8),
        outputs=["y", "", "", "sum"],
    ),
    case(
        MS + "EmbedLayerNormalization",
        KEYS * 3,
        1 - KEYS,
        *floats(3, 6, 8),
        *floats(2, 8),
        KEYS,
        outputs=2,
    ),
    case(MS + "Attention", floats(2, 5, 8), floats(8, 24), floats(24), KEYS, num_heads=2),
    case(MS + "Attention", floats(2, 5, 8), floats(8, 24), floats(24), i32([2, 4]), num_heads=2),
    case(
        MS + "Attention",
        *(floats(2, 2, 8), floats(8, 24), floats(24), KEYS, floats(2, 2, 2, 3, 4)),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    case(
        MS + "MultiHeadAttention",
        floats(2, 3, 8),
        *floats(2, 2, 5, 8),
        floats(24),
        KEYS,
        floats(1, 2, 3, 5),
        num_heads=2,
    ),
    case(
        MS + "MultiHeadAttention",
        *floats(3, 2, 2, 8),
        None,
        None,
        None,
        *floats(2, 2, 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    case(MS + "RotaryEmbedding", floats(2, 3, 32), i64([4]), *TURNS),
    case(
        MS + "RotaryEmbedding",
        floats(2, 2, 5, 24),
        KEYS.astype(i64),
        *TURNS,
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    case(
        MS + "GroupQueryAttention",
        floats(2, 5, 128),
        None,
        None,
        None,
        None,
        i32([4, 4]),
        i32(5),
        *TURNS,
        do_rotary=1,
        **HEADS,
    ),
    case(
        MS + "GroupQueryAttention",
        floats(1, 3, 64),
        *floats(2, 1, 3, 32),
        *floats(2, 1, 2, 4, 16),
        i32([6]),
        i32(7),
        *TURNS,
        do_rotary=1,
        local_window_size=3,
        softcap=2.0,
        **HEADS,
    ),
    case(
        MS + "MatMulNBits",
        floats(3, 40),
        codes(5, 3, 8),
        floats(15),
        K=40,
        N=5,
        bits=4,
        block_size=16,
    ),
    case(
        MS + "MatMulNBits",
        floats(3, 48),
        codes(5, 3, 8),
        floats(5, 3),
        codes(5, 2),
        None,
        floats(5),
        K=48,
        N=5,
        bits=4,
        block_size=16,
    ),
    case(
        MS + "MatMulIntegerToFloat",
        codes(3, 9),
        codes(9, 4),
        f32([0.1]),
        floats(4),
        u8([3]),
        codes(4),
        floats(4),
    ),
    case(MS + "DynamicQuantizeMatMul", floats(3, 9), codes(9, 4), f32([0.1]), u8([30]), floats(4)),
    case(
        MS + "QGemm",
        *quantized(3, 9),
        *quantized(4, 9),
        i32([1, 2, 3, 4]),
        f32(0.37),
        u8(99),
        transB=1,
    ),
    case(MS + "QLinearAdd", *quantized(3, 9), *quantized(9, scale=0.031), f32(0.073), u8(99)),
    case(MS + "QLinearMul", *quantized(3, 9), *quantized(9), f32(0.073), u8(99)),
    case(MS + "QLinearSigmoid", *quantized(3, 9), f32(1 / 250), u8(0)),
    case(MS + "QLinearLeakyRelu", *quantized(3, 9), f32(0.031), u8(50), alpha=0.2),
    case(MS + "QLinearSoftmax", *quantized(3, 9), f32(1 / 256), u8(0), axis=1, opset=13),
    case(MS + "QLinearConcat", f32(0.073), u8(9), *quantized(3, 2), *quantized(3, 4), axis=1),
    case(MS + "QLinearAveragePool", *quantized(1, 2, 6, 6), f32(0.031), u8(9), kernel_shape=[3, 3]),
    case(
        MS + "QLinearGlobalAveragePool", *quantized(1, 3, 3, 4), f32(0.031), u8(9), channels_last=1
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES)
def test_op(op, inputs, options):
    options = dict(options)
    tolerance = options.pop("tolerance", 1e-5)
    model, feed = make_node_model(op, inputs, **options)
    if op.endswith("QLinearSoftmax"):
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", options["opset"]))
    compare(model, feed, tolerance=tolerance)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        case("BatchNormalization", floats(2, 3, 5), *abs(floats(4, 3))),
        case("BatchNormalization", floats(2, 3, 5), *abs(floats(4, 3)), training_mode=1, outputs=3),
        case(
            MS + "MatMulNBits", floats(3, 32), codes(5, 2, 8), floats(10), K=32, N=5, block_size=16
        ),
    ],
)
@pytest.mark.filterwarnings("error::frit.CompileWarning")
def test_op_of_run_time_sizes(op, inputs, options):
    model, feed = make_node_model(op, inputs, **options)
    for value in model.graph.input[:2]:
        value.type.tensor_type.shape.dim[0].Clear()
    compare(model, feed).source()


@pytest.mark.parametrize("scales", [(2,), (2, 16)])
def test_a_quantized_lstm(scales):
    x, _, _, *optional = recurrent(4)
    weights = [codes(2, n, 16, dtype=np.int8) - 50 for n in (3, 4)]
    steps = [RANDOM.uniform(0.005, 0.02, scales).astype(f32), np.zeros(scales, np.int8)]
    inputs = x, *weights, *optional, None, None, *steps, *steps
    # ONNX Runtime also rounds the activations to 8 bits.
    compare(*make_node_model(MS + "DynamicQuantizeLSTM", inputs, 3, **BOTH_WAYS), tolerance=0.03)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", [u8, np.int8, i32])
def test_interpolated_integers_are_rounded_and_saturated(mode, dtype):
    ends = np.iinfo(dtype)
    x = np.array([[ends.min, ends.min, ends.max, ends.max, 7, 100]], dtype)
    model, feed = make_node_model("Resize", [x, None, f32([1, 2])], mode=mode)
    expected = ReferenceEvaluator(model).run(None, feed)[0]
    np.testing.assert_array_equal(frit.onnx.compile(model).run(feed)[0], expected, strict=True)


@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
)
def test_every_f16_is_cast_to_a_small_float_as_ml_dtypes_does(name):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x, dtype = x[~np.isnan(x)], np.dtype(getattr(ml_dtypes, name))
    code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    model, feed = make_node_model("Cast", [x], opset=23, to=code, saturate=0)
    found = frit.onnx.compile(model)(**feed)
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype(f32), x.astype(dtype).astype(f32))


@pytest.mark.parametrize(
    ("op", "options", "mean", "deviation"),
    [
        ("RandomNormalLike", dict(mean=2.0, scale=3.0), 2, 3),
        ("RandomUniformLike", dict(low=-1.0, high=5.0), 2, 3**0.5),
    ],
)
def test_random_numbers_follow_the_seed(op, options, mean, deviation):
    model, feed = make_node_model(op, [np.zeros(100_000, f32)], **options)
    with pytest.raises(frit.onnx.UnsupportedError, match=f"{op}, unless it is given a seed"):
        frit.onnx.compile(model)
    a, b = (frit.onnx.compile(model, seed=7) for _ in range(2))
    first, second = a(**feed), a(**feed)
    np.testing.assert_array_equal(first, b(**feed))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], rtol=0.02)
