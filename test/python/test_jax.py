"""`frit.jax.jit` against `jax.jit`."""

import collections
import concurrent.futures
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout

import frit
import frit.jax
from bench import jax_models, jax_steps
from harness.xla import assert_trees_match
from stablehlo_cases import integers, normal

Pair = collections.namedtuple("Pair", "a b")


def compare(function, *args, slack=8, options=None, **kwargs):
    fast = frit.jax.jit(function, **options or {})
    found = fast(*args, **kwargs)
    assert_trees_match(found, jax.jit(function)(*args, **kwargs), slack=slack)
    return fast


@pytest.fixture
def near_target(target):
    """Only CUDA takes arrays that are on a GPU."""
    with jax.default_device(None if target.startswith("cuda") else "cpu"):
        yield


@pytest.mark.usefixtures("near_target")
def test_trees_keywords_and_python_numbers(target):
    def f(tree, scale, *, more):
        x = tree["x"]
        return dict(y=Pair(x.a * scale, [x.b + more, None]), same=x.a, n=scale + 1, none=x.b[:0])

    tree = dict(x=Pair(jnp.arange(3.0), normal(2, 3, dtype=np.float64).T), unused=np.int8(1))
    compare(f, tree, 2.5, more=True, options=dict(target=target))


def test_results_are_arrays_like_those_of_jax():
    f, x = frit.jax.jit(lambda x: (x + 1, x + 1, x)), jnp.ones(4)
    a, b, c = f(x)
    assert len({each.unsafe_buffer_pointer() for each in (a, b, c, x)}) == 4
    assert isinstance(a, jax.Array) and not a.committed
    assert f(jax.device_put(x, x.device))[0].committed
    assert frit.jax.jit(lambda: None)() is None
    compare(lambda: (jnp.arange(3), 1.0))


def test_an_array_in_another_layout():
    x = jnp.asarray(normal(3, 4))
    compare(lambda x: x + 1, jax.device_put(x, Format(Layout((1, 0)), x.sharding)))


def test_static_arguments_and_settings_each_get_a_trace():
    traces = []

    @frit.jax.jit(static_argnames="axis")
    def total(x, axis):
        traces.append(axis)
        return jnp.arange(2).sum() * x.sum(axis)

    x = integers(0, 9, 2, 3)
    for axis in (0, 1, 0):
        np.testing.assert_array_equal(total(x, axis), x.sum(axis))
        np.testing.assert_array_equal(total(axis=axis, x=x), x.sum(axis))
    assert traces == [0, 0, 1, 1]
    with jax.enable_x64():
        assert total(x, 0).dtype == np.int64
    with pytest.raises(ValueError, match="Non-hashable static"):
        total(x, [0])
    with pytest.raises(frit.ArgumentError, match="no parameter 'y'"):
        frit.jax.jit(lambda x: x, donate_argnames="y")


def test_x64():
    with jax.enable_x64():
        x = normal(4, 5, dtype=np.float64)
        compare(lambda x, n: (jnp.tanh(x @ x.T), x.argsort(), n << 40), x, 3)


@pytest.mark.usefixtures("near_target")
def test_a_donated_array_is_overwritten_and_invalidated(target):
    step = frit.jax.jit(lambda x, y: (x * 2 + y, y), donate_argnums=0, target=target)
    x, y = jnp.asarray(np.float32([1, 2])) + 0, jnp.ones(2, np.float32)
    address = x.unsafe_buffer_pointer()
    z, _ = step(x, y)
    assert x.is_deleted() and not y.is_deleted()
    assert (z.unsafe_buffer_pointer(), z.tolist()) == (address, [3, 5])


def test_donation_spares_memory_that_others_see():
    step = frit.jax.jit(lambda x, y: x * 2 + y, donate_argnums=0)
    x = jnp.asarray(np.float32([1, 2])) + 0
    view = np.asarray(x)
    assert step(x, 0.0).tolist() == [2, 4] and view.tolist() == [1, 2]
    host = normal(1 << 12)
    before = host.copy()
    step(host, 0.0), step(jax.device_put(host), 0.0)
    np.testing.assert_array_equal(host, before)
    y = jnp.ones(2, np.float32)
    assert step(y, y).tolist() == [3, 3]


def test_a_refusal_names_all_that_is_missing_and_donates_nothing():
    def f(x):
        jax.debug.print("{}", x)
        return jnp.fft.fft(x).real

    x = jnp.ones(4)
    with pytest.raises(frit.jax.UnsupportedError):
        frit.jax.jit(f, donate_argnums=0)(x)
    with pytest.raises(frit.jax.UnsupportedError) as failure:
        frit.jax.jit(lambda x: jnp.fft.fft(x).real, donate_argnums=0)(x)
    assert f"the op stablehlo.fft, at {__file__}:" in str(failure.value)
    assert "the element type complex<f32>" in str(failure.value)
    assert not x.is_deleted()


def test_gradients_batching_and_rematerialization():
    def loss(weights, x):
        layer = jax.checkpoint(lambda x, w: (jax.nn.gelu(x @ w), None))
        return jax.nn.logsumexp(lax.scan(layer, x, weights)[0])

    def f(weights, xs):
        each = jax.vmap(jax.value_and_grad(loss), (None, 0))(weights, xs)
        by_integer = jax.grad(lambda n, x: x.sum() * n, allow_int=True)(jnp.arange(1)[0], xs)
        return each, jax.hessian(loss, 1)(weights, xs[0]), by_integer

    compare(f, normal(3, 6, 6) / 2, normal(4, 6))


@pytest.mark.parametrize("implementation", ["threefry2x32", "rbg"])
def test_random_numbers_have_the_bits_of_jax(implementation):
    def draw(key):
        key, a, b = jax.random.split(jax.random.fold_in(key, 7), 3)
        bits = [jax.random.bits(a, (3, 5), each) for each in ("uint8", "uint32")]
        return key, bits, jax.random.uniform(b, (9,)), jax.random.permutation(b, 20)

    key = jax.random.key(3, impl=implementation)
    compare(draw, key, slack=0)
    compare(
        lambda key: (jax.random.normal(key, (9,)), jax.random.categorical(key, jnp.ones(9))), key
    )


def test_a_scan_is_one_kernel():
    workload = jax_models.selective_scan(2, 9, 8, 4, trains=False)
    fast = compare(workload.step, *workload.arguments)
    first, *others = fast.compile(*workload.arguments).kernels
    # Any other kernel only moves the steps back to their axis.
    assert first.schedule == "scan" and not any("exp" in each.formula for each in others)


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(jax_models.transformer, 1, 32, 2, 50, 2, 16, jnp.float32),
        functools.partial(jax_models.selective_scan, 2, 9, 8, 4, trains=True),
    ],
    ids=["transformer", "selective_scan"],
)
def test_the_benchmarks_match_xla(make):
    contenders = [jax_steps.Contender(jit, make()) for jit in (frit.jax.jit, jax.jit)]
    for each in contenders * 2:
        each.run()
    assert jax_steps.measure_error(*(each.results for each in contenders)) < 1e-4


def test_symbolic_shapes_share_a_trace():
    traces = []

    def f(x, w):
        traces.append(x.shape)
        scanned = lax.scan(lambda s, row: (s * 0.5 + row, s), x[0], x, reverse=True)
        pairs = jnp.concatenate([x, x[::-1]]).reshape(2, -1)[:, 1::2]
        picked = x.at[jnp.array([0, 4])].add(w[0, 0])[jnp.array([1, 99])]
        pooled = lax.reduce_window(jnp.pad(x, 1), 0.0, lax.add, (2, 1), (1, 1), "VALID")
        ranked = jnp.sort(x, 0), lax.top_k(x.T, x.shape[0]), x.argmax(0)
        return (
            jax.nn.softmax(x @ w, 0),
            x.mean(0),
            x.cumsum(0),
            scanned,
            pairs,
            picked,
            pooled,
            ranked,
        )

    fast, w = frit.jax.jit(f, dynamic={"x": "n, _"}), normal(4, 3)
    found = {n: fast(normal(n, 4), w) for n in (5, 1, 40)}
    assert len(traces) == 1
    for n, results in found.items():
        assert_trees_match(results, jax.jit(f)(normal(n, 4), w), slack=8)


def test_slices_and_scans_of_a_symbolic_batch():
    def loss(x, w):
        return lax.scan(lambda h, row: [jnp.tanh(h @ w + row)] * 2, x[0], x)[1].sum()

    def f(x, w, i):
        def shift(j, y):
            row = lax.dynamic_slice(x, (j, 0, 0), (1, x.shape[1] - 1, 4))
            return lax.dynamic_update_slice(y, row, (j, 0, 0))

        part = lax.dynamic_slice(x, (i, 1, i), (x.shape[0] - 1, x.shape[1], 2))
        return jax.grad(loss, (0, 1))(x, w), part, lax.fori_loop(0, x.shape[0], shift, -x)

    w = normal(4, 4) / 2
    fast = frit.jax.jit(f, dynamic={"x": "t, b, _"}, constraints=["t >= 2", "b >= 2"])
    for x, i in ((normal(20, 3, 4), 1), (normal(24, 5, 4), 99)):
        assert_trees_match(fast(x, w, i), jax.jit(f)(x, w, i), slack=8)


def test_symbolic_shapes_are_checked():
    def f(x, y):
        return x.reshape(-1, 2).sum(1) + y + jax.random.uniform(jax.random.key(0), y.shape)

    fast = compare(f, normal(6), normal(3), options=dict(dynamic={"x": "2 * n", "y": "n"}))
    with pytest.raises(ValueError, match="do not match the polymorphic shapes"):
        fast(normal(7), normal(3))
    module = fast.compile(normal(2), normal(1))
    assert [(x.name, x.shape) for x in module["main"].arguments] == [("x", (None,)), ("y", (None,))]
    np.testing.assert_allclose(module(normal(8), normal(4)), f(normal(8), normal(4)), 1e-6)
    with pytest.raises(frit.ArgumentError):
        module(normal(7), normal(3))


def test_it_nests_and_warns_where_jax_runs_it():
    inner = frit.jax.jit(jnp.sin)
    compare(jax.grad(lambda x: jnp.sin(x).sum()), normal(3))
    found = frit.jax.jit(jax.grad(lambda x: inner(x).sum()))(normal(3))
    np.testing.assert_allclose(found, np.cos(normal(3)), 1e-6)
    with pytest.warns(frit.jax.TracedWarning):
        assert jax.grad(inner)(0.0) == 1
    with pytest.warns(frit.jax.TracedWarning):
        assert jax.jit(lambda: inner(0.0))() == 0


def test_threads_share_a_function():
    f = frit.jax.jit(lambda x: x * 2)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: f(jnp.full(500, i))[7].item(), range(100)))
    assert found == list(range(0, 200, 2))


def test_a_loop_updates_a_cache_in_place():
    def f(cache, rows):
        def step(i, cache):
            cache = cache.at[jnp.arange(2), rows + i].set(1.0)
            return lax.dynamic_update_slice(cache, jnp.ones((1, 1, 8)), (i % 2, i, 0))

        return lax.fori_loop(0, 9, step, cache)

    cache, rows = normal(2, 512, 8), np.int32([20, 508])
    compare(f, cache, rows, slack=0)
    kernels = frit.jax.jit(f, donate_argnums=0).compile(cache, rows).kernels
    assert (
        max(int(each.bytes.split()[0]) for each in kernels if "scatter" not in each.schedule) < 999
    )


def attend(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype("float32") / 4
    weights = jax.nn.softmax(jnp.where(jnp.tri(*scores.shape[2:], dtype=bool), scores, -jnp.inf))
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(q.dtype), v)


def differentiate(attention):
    return jax.grad(lambda *x: jnp.sin(attention(*x)).sum(), (0, 1, 2))


@pytest.mark.parametrize(
    ("attention", "heads", "dynamic"),
    [(attend, 4, {}), (attend, 4, {"q": "b, n, _, _"}), (jax.nn.dot_product_attention, 2, {})],
)
def test_the_gradient_of_attention_stores_no_scores(attention, heads, dynamic):
    q, k = normal(2, 96, 4, 16), normal(2, 96, heads, 16)[::-1]
    options = dict(dynamic={name: spec for spec in dynamic.values() for name in "qkv"})
    fast = compare(lambda q, k, v: differentiate(attention)(q, k, v), q, k, k**2, options=options)
    schedules = {each.schedule for each in fast.compile(q, k, k).kernels}
    assert "online" in schedules and "contraction" not in schedules


def test_on_hopper_that_gradient_is_one_pass():
    x = jax.ShapeDtypeStruct((2, 512, 4, 64), "bfloat16")
    module = frit.jax.jit(differentiate(attend), target="cuda:sm_90a").compile(x, x, x)
    products = [each.schedule for each in module.kernels if "wgmma" in each.schedule]
    assert products == ["online on wgmma", "two-way online on wgmma"]


def test_a_sum_like_that_of_attention_keeps_its_own_factors():
    def f(p, v, g):
        mixed = p @ v
        terms = [(g @ v.T) * p, (g @ v.T) * p.T, (g @ v) * p, (g @ v.T).T * p, (g @ v.T) * p * p]
        return mixed, [x.sum(axis) for x in terms for axis in (0, 1)]

    compare(f, *normal(3, 8, 8))


def test_the_gradient_of_a_scan_is_two_scans_on_a_gpu():
    workload = jax_models.selective_scan(2, 32, 8, 4, trains=True)
    module = frit.jax.jit(workload.step, target="cuda:sm_80").compile(*workload.arguments)
    assert [each.schedule for each in module.kernels].count("scan") == 2
    assert not any("step" in each.formula for each in module.kernels)
