"""Branches and loops, on sizes and on data, agree with the interpreter on every back end."""

import re
from random import Random

import numpy as np
import pytest

import frit
from frit.ops import concat, cond, scan, while_loop
from harness.build import run_tool
from harness.programs import check, emit, load, module

X, DONATED = "?x8xf32", "?x8xf32 {frit.donated}"


def count(trips, step, *init):
    """The values after `trips` steps, each of which gets its number first."""
    advance = lambda i, *values: (i + 1, *step(i, *values))  # noqa: E731
    return while_loop(lambda i, *_: i < trips, advance, [0, *init])[1:]


def halve_until_small(x):
    return while_loop(lambda x: abs(x).sum() > 1, lambda x: x * 0.5, [x])


def fill_rows(cache, row):
    step = lambda i, cache: [cache.update(row * (i + 1), 0, i)]  # noqa: E731
    return count(cache.shape[0], step, cache)


def grow_until_large(x):
    start = x.narrow(0, 0, 1).apply("dynamic", axes=[0])
    (y,) = while_loop(lambda y: (y * y).sum() < 9e3, lambda y: concat([y, y.flip(1), y]), [start])
    return y.max(0), y.mean()


def nest(x, n):
    def outer(i, x):
        (x,) = count(i, lambda j, x: [cond(j % 2 == 0, lambda: x + 1, lambda: x * -0.75)], x)
        return [cond(x.max() > 2, lambda: halve_until_small(x)[0], lambda: x)]

    return count(n, outer, x)


def scan_with_a_branch(x, h):
    def step(row, h):
        h = cond(row.sum() > 0, lambda: (h + row).tanh(), lambda: h * 0.5)
        return h * 2, h

    return scan(step, [x], [h], axis=1, reverse=True)


def twice(x):
    y, z = cond(x.sum() > 0, lambda: (x.exp(),) * 2, lambda: (x, x))
    return y, z, y


ON_SIZES = {
    "branch": (lambda x: cond(x.shape[0] > 3, lambda: x.softmax(), lambda: x), X),
    "branch on a flag": (lambda x, b: cond(b, lambda: x.sum(0), lambda: x.max(0)), X, "i1"),
    "branches of two sizes": (lambda x: cond(x.shape[0] > 3, lambda: x, lambda: concat([x, x])), X),
    "size of an intermediate": (
        lambda x: cond(concat([x, x]).shape[0] > 9, lambda: x + 1, lambda: x - 1),
        X,
    ),
    "branch that chooses a size": (
        lambda x, n: x.narrow(0, 0, cond(n > 3, lambda: n - 2, lambda: n)) * 2,
        X,
        "index",
    ),
    "branch that only larger sizes may take": (
        lambda x: cond(x.shape[0] > 5, lambda: x.narrow(0, 2, 4), lambda: x),
        X,
    ),
    "power": (lambda x, w, n: count(n, lambda _, y: [(y @ w).tanh()], x), X, "8x8xf32", "index"),
    "swap": (lambda x, y, n: count(n, lambda _, a, b: (b, a + b), x, y), X, X, "index"),
    "growth": (lambda x, n: count(n, lambda i, y: [concat([y, x * i])], x), X, "index"),
    "shrinking": (
        lambda x: while_loop(
            lambda y: y.shape[0] > 1,
            lambda y: y.narrow(0, 1, y.shape[0] - 1) + y.narrow(0, 0, y.shape[0] - 1),
            [x],
        ),
        X,
    ),
    "update": (fill_rows, X, "1x8xf32"),
    "donated update": (fill_rows, DONATED, "1x8xf32"),
    "initial value that the body reads": (
        lambda x, n: count(n, lambda i, y: [y.update(x.narrow(0, 0, 1) + 1, 0, i)], x),
        DONATED,
        "index",
    ),
    "strided": (
        lambda x, n: count(n, lambda _, y: [y + x], x),
        "4x3xf32 {frit.layout = strided<[1, 5]>, frit.align = 4, frit.donated}",
        "index",
    ),
    "strided result": (
        lambda x, b: x.graph.output(cond(b, lambda: x * 2, lambda: x), strides=[1, 4]),
        "4x3xf32",
        "i1",
    ),
    "float scalar": (
        lambda x, a, n: x * count(n, lambda _, s: [s * 0.5 + a], a)[0],
        X,
        "f32",
        "index",
    ),
    "narrow counter that wraps": (
        lambda x, a, n: x + count(n, lambda _, s: [(s * 37 + 101) // 3 ^ s >> 1], a)[0],
        "?xi8",
        "i8",
        "index",
    ),
    "hints": (
        lambda x, n: count(n, lambda _, y: [y - y.mean(0, keep=True)], x.exp()),
        "?x?xf32 {frit.hints = [4096, 2]}",
        "index",
    ),
}
ON_DATA = {
    "branch": (lambda x: cond(x.sum() > 0, lambda: x.exp(), lambda: x * 2) + 1, X),
    "other branch": (lambda x: cond(x.sum() <= 0, lambda: x.exp(), lambda: x * 2), X),
    "branch on an argument": (lambda x, b: cond(b, lambda: x + x, lambda: x), DONATED, "1xi1"),
    "branch on a float": (lambda x, a: cond(a > 0, lambda: x * a, lambda: -x), X, "f32"),
    "one value twice": (twice, DONATED),
    "intermediates of two sizes": (
        lambda x: cond(x.sum() > 0, lambda: x, lambda: concat([x, x + 1])).sum(0),
        X,
    ),
    "loop": (halve_until_small, DONATED),
    "no trip": (lambda x: while_loop(lambda x: abs(x).sum() < 0, lambda x: x + 1, [x]), X),
    "growth": (grow_until_large, "3x8xf32"),
    "nested": (nest, X, "index"),
    "scan": (scan_with_a_branch, "3x?xf32", "3xf32"),
    "scan of run-time slices": (scan_with_a_branch, "?x?xf32", "?xf32"),
}


def prefix(kind, programs):
    return {f"{kind} {name}": program for name, program in programs.items()}


@pytest.fixture(scope="module")
def programs():
    return module(prefix("sizes", ON_SIZES) | prefix("data", ON_DATA))


def check_at_sizes(text, target, path, sizes, *flags):
    """One compile serves no trip and several, and both ways of most branches."""
    source, compiled = path / "source.mlir", path / "module.frit"
    source.write_text(text, encoding="utf-8")
    run_tool("frit-compile", str(source), f"--target={target}", "-o", str(compiled))
    for seed, size in enumerate(sizes):
        arguments = [f"--check={source}", f"--size={size}", f"--seed={seed}", *flags]
        said = run_tool("frit-run", str(compiled), *arguments).stdout
        assert said.count(": ok") == text.count("func.func @")


def test_programs_agree_with_the_interpreter(programs, target, tmp_path):
    check_at_sizes(programs, target, tmp_path, [0, 1, 4, 7] if target == "cpu" else [0, 7])


def test_programs_agree_in_the_simulator(tmp_path):
    chosen = {name: ON_SIZES[name] for name in ("growth", "donated update", "swap")}
    chosen |= {name: ON_DATA[name] for name in ("one value twice", "nested", "scan")}
    check_at_sizes(module(chosen), "cuda:sm_90a,processors=2", tmp_path, [0, 4], "--simulate")


def test_only_a_branch_on_data_waits(programs):
    parts = emit(programs, "cuda:sm_80", "link-subgraphs").split("kernel.program @")[1:]
    assert len(parts) == len(ON_SIZES) + len(ON_DATA)
    for part in parts:
        assert ("control.fetch" in part) == part.startswith("data"), part.partition("(")[0]


def test_a_loop_updates_a_donated_argument_in_place(target):
    compiled = load(module({"main": ON_SIZES["donated update"]}), target)
    assert compiled["main"].results[0].reuses == 0
    assert len(compiled["main"].kernels) <= 2
    row = np.arange(8, dtype=np.float32)[None]
    # More launches than one part of a call holds.
    found = compiled(np.zeros((5000, 8), np.float32), row)
    np.testing.assert_array_equal(found, np.arange(1, 5001)[:, None] * row)


def test_a_branch_writes_straight_to_the_result():
    text = module({"main": (ON_DATA["other branch"][0], "4x8xf32")})
    assert len(frit.compile(text)["main"].kernels) == 3


def test_the_size_of_a_result_may_not_depend_on_data(target):
    program = lambda x: cond(x.sum() > 0, lambda: x, lambda: concat([x, x]))  # noqa: E731
    compiled = load(module({"main": (program, "?xf32")}), target)
    assert compiled(np.ones(3, np.float32)).shape == (3,)
    with pytest.raises(frit.ArgumentError, match=r"may not depend on data.* found 3 and 6"):
        compiled(-np.ones(3, np.float32))


def test_sizes_are_checked_only_in_the_branch_that_runs(target):
    program = lambda x, y: cond(x.sum() > 0, lambda: x + y, lambda: x)  # noqa: E731
    compiled = load(module({"main": (program, "?xf32", "?xf32")}), target)
    x, y = np.ones(3, np.float32), np.ones(4, np.float32)
    np.testing.assert_array_equal(compiled(-x, y), -x)
    with pytest.raises(frit.ArgumentError, match=r"arg0.shape\[0\] == arg1.shape\[0\]"):
        compiled(x, y)


def test_each_branch_reports_its_own_fault(target):
    def program(x, i):
        x = x.check(x != 7, "a seven")
        return cond(x.sum() > 0, lambda: x.gather(0, i), lambda: x.check(x > -5, "too low"))

    compiled = load(module({"main": (program, "2xi32", "2xi32")}), target)
    run = lambda x, i: compiled(np.int32(x), np.int32(i)).tolist()  # noqa: E731
    assert (run([1, 2], [1, 0]), run([-1, -2], [9, 9])) == ([2, 1], [-1, -2])
    for x, message in [([7, 1], "a seven"), ([1, 2], "outside 0 to 1"), ([-9, 1], "too low")]:
        with pytest.raises(frit.Error, match=message):
            run(x, [0, 9])
    assert run([1, 2], [1, 1]) == [2, 2]


def test_a_fault_ends_a_loop_that_would_not_end(target):
    def program(links, start):
        return while_loop(lambda at: at.sum() != -1, lambda at: links.gather(0, at), [start])

    compiled = load(module({"main": (program, "3xi32", "1xi32")}), target)
    assert compiled(np.int32([2, -1, 1]), np.int32([0])).tolist() == [-1]
    with pytest.raises(frit.Error, match="outside 0 to 2"):
        compiled(np.int32([1, 2, 3]), np.int32([0]))


def follow_links(links, start, total):
    """After the last trip, the link is -1."""
    step = lambda at, total: (links.gather(0, at), total + 0.1)  # noqa: E731
    return while_loop(lambda at, _: at != -1, step, [start, total])


def test_a_loop_of_scalars_takes_its_trips_in_batches(target):
    text = module({"main": (follow_links, "600xi32", "1xi32", "tensor<f32>")})
    assert "axis.scan" in emit(text, "cpu", "outline-subgraphs")
    compiled, links = load(text, target), np.arange(-1, 599, dtype=np.int32)
    totals = np.cumsum([0, *[0.1] * 600], dtype=np.float32)
    for trips in 0, 1, 2, 257, 258, 600:
        at, total = compiled(links, np.int32([trips - 1]), np.zeros((), np.float32))
        assert (at.item(), total.item()) == (-1, totals[trips])
    links[5] = 600
    with pytest.raises(frit.IndexRangeError):
        compiled(links, np.int32([9]), np.zeros((), np.float32))


def test_a_loop_on_sizes_that_never_ends_is_an_error():
    program = lambda x, n: x * while_loop(lambda n: n > 0, lambda n: n | 1, [n])[0]  # noqa: E731
    compiled = frit.compile(module({"main": (program, "2xf32", "index")}))
    with pytest.raises(frit.ArgumentError, match="have not ended"):
        compiled(np.ones(2, np.float32), 1)


def test_only_a_loop_on_sizes_can_be_captured(cuda):
    import torch

    text = module({"sizes": ON_SIZES["swap"], "data": ON_DATA["loop"]})
    compiled, x = load(text, cuda), torch.ones(3, 8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        _, fibonacci = compiled["sizes"](x, x, 5)
        with pytest.raises(frit.ArgumentError, match="branches on data"):
            compiled["data"](x + 1)
    x.fill_(2)
    graph.replay()
    assert fibonacci.eq(26).all()


def test_the_workspace_of_a_loop_on_sizes_does_not_grow_with_its_trips():
    main = frit.compile(module({"main": ON_SIZES["swap"]}))["main"]
    x = np.ones((1024, 8), np.float32)
    assert main.workspace_bytes(x, x, 3) == main.workspace_bytes(x, x, 300) == 3 * x.nbytes


def test_a_call_that_waits_can_be_timed(target):
    text = module({"main": ON_DATA["nested"]})
    said = run_tool("frit-run", "-", f"--target={target}", "--bench", "--report", source=text)
    assert re.search(r"@main: [\d.]+ [mun]?s", said.stdout)


WRITTEN = """
// As JAX's loops arrive: the counter is a tensor, and the weights are carried.
func.func @carried(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>) -> (tensor<?x4xf32>, tensor<4x4xf32>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %three = arith.constant 3 : i32
  %r:3 = scf.while (%i = %zero, %h = %x, %v = %w)
      : (tensor<i32>, tensor<?x4xf32>, tensor<4x4xf32>)
      -> (tensor<4x4xf32>, tensor<?x4xf32>, tensor<i32>) {
    %n = tensor.extract %i[] : tensor<i32>
    %more = arith.cmpi slt, %n, %three : i32
    scf.condition(%more) %v, %h, %i : tensor<4x4xf32>, tensor<?x4xf32>, tensor<i32>
  } do {
  ^bb0(%v: tensor<4x4xf32>, %h: tensor<?x4xf32>, %i: tensor<i32>):
    %y = fused.matmul_bias_act %h, %v : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>
    %j = arith.addi %i, %one : tensor<i32>
    scf.yield %j, %y, %v : tensor<i32>, tensor<?x4xf32>, tensor<4x4xf32>
  }
  return %r#1, %r#0 : tensor<?x4xf32>, tensor<4x4xf32>
}
// The work is before the condition, and a scalar from data is carried.
func.func @do_while(%x: tensor<5xf32>) -> (tensor<5xf32>, tensor<f32>) {
  %limit = arith.constant 100.0 : f32
  %start = arith.constant 0.0 : f32
  %r:2 = scf.while (%a = %x, %total = %start) : (tensor<5xf32>, f32) -> (tensor<5xf32>, f32) {
    %b = arith.addf %a, %a : tensor<5xf32>
    %c = math.absf %b : tensor<5xf32>
    %max = axis.reduce max %c axes [0] : (tensor<5xf32>) -> tensor<f32>
    %top = tensor.extract %max[] : tensor<f32>
    %sum = arith.addf %total, %top : f32
    %more = arith.cmpf olt, %sum, %limit : f32
    scf.condition(%more) %b, %sum : tensor<5xf32>, f32
  } do {
  ^bb0(%a: tensor<5xf32>, %total: f32):
    scf.yield %a, %total : tensor<5xf32>, f32
  }
  %total = tensor.from_elements %r#1 : tensor<f32>
  return %r#0, %total : tensor<5xf32>, tensor<f32>
}
// The final state has a more static type than the state in the body.
func.func @refined_state(%x: tensor<3x4xf32>, %h: tensor<?xf32> {seed.shape = [4]}, %c: i1)
    -> tensor<4xf32> {
  %r = axis.scan axis 0 (%xt = %x) init (%s = %h)
      : (tensor<3x4xf32>, tensor<?xf32>) -> tensor<4xf32> {
    %flipped = view.flip %s axes [0] : tensor<?xf32>
    %next = scf.if %c -> tensor<?xf32> {
      %sine = math.sin %flipped : tensor<?xf32>
      scf.yield %sine : tensor<?xf32>
    } else {
      scf.yield %flipped : tensor<?xf32>
    }
    axis.yield %next : tensor<?xf32>
  }
  return %r : tensor<4xf32>
}
func.func @switch_in_for(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %k = arith.remui %i, %c3 : index
    %b = scf.index_switch %k -> tensor<?xf32>
    case 0 { scf.yield %x : tensor<?xf32> }
    case 2 {
      %s = math.sin %a : tensor<?xf32>
      scf.yield %s : tensor<?xf32>
    }
    default {
      %d = arith.addf %a, %x : tensor<?xf32>
      scf.yield %d : tensor<?xf32>
    }
    %c = arith.mulf %a, %b : tensor<?xf32>
    scf.yield %c : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
"""


COUNTED = """
func.func @{name}(%x: tensor<?xf32> {{seed.shape = [9]}}, %n: index) -> tensor<?xf32> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<?xf32> {{
    {body}
    scf.yield %b : tensor<?xf32>
  }}
  return %r : tensor<?xf32>
}}"""
UNLIKE_STEPS = {
    "grows": "%b = tensor.concat dim(0) %a, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>",
    "shrinks": """%d = tensor.dim %a, %c0 : tensor<?xf32>
        %less = arith.subi %d, %c1 : index
        %b = tensor.extract_slice %a[1] [%less] [1] : tensor<?xf32> to tensor<?xf32>""",
    "prefixes": """%s = tensor.extract_slice %a[1] [%i] [1] : tensor<?xf32> to tensor<?xf32>
        %b = tensor.insert_slice %s into %a[0] [%i] [1] : tensor<?xf32> into tensor<?xf32>""",
    "alternates": """%odd = arith.index_cast %i : index to i1
        %b = scf.if %odd -> tensor<?xf32> {
          %s = math.sin %a : tensor<?xf32>
          scf.yield %s : tensor<?xf32>
        } else {
          scf.yield %a : tensor<?xf32>
        }""",
}


def test_a_counted_loop_of_unlike_steps_is_no_scan_and_never_waits():
    text = "".join(COUNTED.format(name=name, body=body) for name, body in UNLIKE_STEPS.items())
    check(text, "cpu")
    assert "control.fetch" not in emit(text, "cpu", "outline-subgraphs")


def test_forms_that_the_builder_does_not_write(target):
    check(WRITTEN, target)


def test_a_loop_copies_nothing_that_never_changes():
    outlined = emit(WRITTEN, "cpu", "outline-subgraphs").partition("control.func @carried")[2]
    assert "4x4" not in re.search(r"scf\.while.*", outlined)[0]


HOST_OPS = re.findall(
    r"\w+",
    """addi subi muli divsi divui floordivsi ceildivsi ceildivui remsi remui
    minsi minui maxsi maxui andi ori xori shli shrsi shrui""",
)


@pytest.mark.parametrize("integer", ["i8", "i64"])
def test_the_host_computes_integers_as_kernels_do(integer):
    """A loop of one trip keeps the ops on the host. The second result is from a kernel."""
    rights = [f"%{'two' if op.startswith('sh') else 'b'}" for op in HOST_OPS]
    types = ", ".join([integer] * len(HOST_OPS))
    tensor = f"tensor<{len(HOST_OPS)}x{integer}>"

    def compute(name):
        lines = (
            f"%{name}{k} = arith.{op} %a, {rights[k]} : {integer}" for k, op in enumerate(HOST_OPS)
        )
        return "\n".join(lines), ", ".join(f"%{name}{k}" for k in range(len(HOST_OPS)))

    (on_host, hosts), (in_kernel, kernels) = compute("h"), compute("k")
    compiled = frit.compile(f"""
    func.func @main(%a: {integer}, %b: {integer}) -> ({tensor}, {tensor}) {{
      %two = arith.constant 2 : {integer}
      %no = arith.constant false
      %r:{len(HOST_OPS)} = scf.while : () -> ({types}) {{
        {on_host}
        scf.condition(%no) {hosts} : {types}
      }} do {{
      ^bb0({", ".join(f"%u{k}: {integer}" for k in range(len(HOST_OPS)))}):
        scf.yield
      }}
      {in_kernel}
      %x = tensor.from_elements {", ".join(f"%r#{k}" for k in range(len(HOST_OPS)))} : {tensor}
      %y = tensor.from_elements {kernels} : {tensor}
      return %x, %y : {tensor}, {tensor}
    }}""")
    top = 2 ** (int(integer[1:]) - 1)
    numbers = [-top, -7, -1, 0, 1, 3, top - 1]
    for a in numbers:
        for b in numbers:
            np.testing.assert_array_equal(*compiled(a, b), err_msg=f"{a} and {b}")


# The builder


def test_the_builder_refuses_branches_that_differ():
    graph = frit.Graph()
    x = graph.input("x", "f32", [4])
    with pytest.raises(frit.Error, match="expected a condition of one i1, found 'tensor<4xi1>'"):
        cond(x > 0, lambda: x, lambda: x)
    with pytest.raises(frit.Error, match=r"expected value 0 to be like .* of f32, found .* of f16"):
        cond(x.sum() > 0, lambda: x, lambda: x.to("f16"))
    with pytest.raises(frit.Error, match="make an extent that changes 'dynamic'"):
        while_loop(lambda x: x.sum() > 0, lambda x: concat([x, x]), [x])
    with pytest.raises(ZeroDivisionError):
        cond(x.sum() > 0, lambda: x.exp(), lambda: 1 / 0)
    assert "scf." not in graph.source(x + 1)


# Random programs


def write_random_block(random, tensors, counters, depth):
    """Adds a few ops on `tensors`, which have one shape, and gives those and the new ones."""
    tensors = list(tensors)
    for _ in range(random.randint(1, 4)):
        x, y = random.choices(tensors, k=2)
        n, width = random.choice(counters), random.randint(1, 3)

        def nested(*own, counters=counters, width=width, outer=tuple(tensors)):
            inner = write_random_block(random, [*outer, *own], counters, depth - 1)
            return random.choices(inner[-6:] if random.random() < 0.7 else inner, k=width)

        kind = random.randrange(6 if depth else 3)
        if kind == 0:
            tensors.append(x * 3 + y.flip(0))
        elif kind == 1:
            tensors.append(x.update(y.narrow(0, 0, 1) + n, 0, n % x.shape[0]))
        elif kind == 2:
            tensors.append(x.scatter(0, (y & 1).narrow(0, 0, 1), y.narrow(0, 1, 1), "sum"))
        elif kind == 3:
            holds = (x.sum() & 2) == 0 if random.random() < 0.5 else n % 2 == 0
            results = cond(holds, nested, nested)
            tensors += results if width > 1 else [results]
        else:
            limit = x.sum() & 3 if kind == 4 else n % 3
            step = lambda i, *own: [i + 1, *nested(*own, counters=[*counters, i])]  # noqa: E731
            init = [0, *random.choices(tensors, k=width)]
            tensors += while_loop(lambda i, *_: limit > i, step, init)[1:]  # noqa: B023
    return tensors


def make_random_program(seed):
    random = Random(seed)
    shape = random.choice(["?x2xi32", "3x2xi32"])
    arguments = [shape + " {frit.donated}" * random.randint(0, 1) for _ in range(3)]

    def program(*nodes):
        tensors = write_random_block(random, nodes[:3], nodes[3:], 2)
        return [tensors[-1], *random.choices(tensors, k=2)]

    return program, *arguments, "index"


def test_random_programs_give_each_buffer_one_owner():
    """They update, share, hand on and return their tensors in any way, on integers."""
    check(module({f"f{seed}": make_random_program(seed) for seed in range(12)}), "cpu")
