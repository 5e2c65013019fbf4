"""`frit.torch.export` writes two files, which give eager's results without PyTorch."""

import collections
import copy
import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim

import frit.torch
from harness import ROOT, run_tool
from harness.backend import assert_same, fresh_backend  # noqa: F401


class Net(nn.Module):
    """A function of `self` and the inputs, with these attributes."""

    def __init__(self, forward, buffers=(), **members):
        super().__init__()
        self.forward = forward.__get__(self)
        for name, member in members.items():
            setattr(self, name, member)
        for name, buffer in dict(buffers).items():
            self.register_buffer(name, buffer, persistent=not name.startswith("_"))


class Shipped:
    """The two files, as a caller uses them: a result with a weight's name replaces it."""

    def __init__(self, path):
        self.function = frit.load(path)["main"]
        self.weights = load_file(path.with_suffix(".safetensors"))
        self.arguments = {each.name: each for each in self.function.arguments}
        self.results = {each.name: each for each in self.function.results}

    def __call__(self, **inputs):
        returned = self.function(**inputs, **self.weights)
        returned = returned if isinstance(returned, tuple) else [returned]
        results = dict(zip(self.results, returned, strict=True))
        for name in results.keys() & self.weights.keys():
            self.weights[name] = results.pop(name)
        return list(results.values())


@pytest.fixture
def ship(tmp_path):
    def ship(model, *args, **options):
        frit.torch.export(model, args, tmp_path / "net.frit", **options)
        return Shipped(tmp_path / "net.frit")

    return ship


def test_the_examples_of_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, variables = (ROOT / "docs/export.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S)[:2]:
        exec(example, variables)
    assert variables["y"].shape == (3, 16)


def test_frit_run_runs_the_two_files(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Upsample(scale_factor=2))
    model[1].running_mean.normal_()
    model.eval().to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 6).contiguous(memory_format=torch.channels_last)
    frit.torch.export(model, (x,), tmp_path / "net.frit")
    state = model.state_dict()
    del state["1.num_batches_tracked"]
    torch.testing.assert_close(load_file(tmp_path / "net.safetensors"), dict(state), rtol=0, atol=0)

    np.save(tmp_path / "x.npy", x.contiguous())
    files = [f"--input={tmp_path}/net.safetensors", f"--input=input={tmp_path}/x.npy"]
    done = run_tool("frit-run", tmp_path / "net.frit", *files, f"--output={tmp_path}/y.npy")
    assert "seeded" not in done.stderr
    assert_same(torch.from_numpy(np.load(tmp_path / "y.npy")), model(x))


def test_each_kind_of_weight(ship):
    def forward(self, ids, table):
        x = self.embed(ids) * self._scale + self.offset + torch.tensor([1.0, 2, 3, 4]).to(table)
        return self.head(x @ self.turned) + self._big[:6] * self.table.sum() + table

    embed, head = nn.Embedding(6, 4), nn.Linear(4, 6, bias=False)
    head.weight = embed.weight
    buffers = dict(_scale=torch.randn(4), _big=torch.randn(2000), table=torch.randn(1).expand(3))
    members = dict(turned=nn.Parameter(torch.randn(4, 8)[:, ::2].T), unread=nn.Linear(2, 2))
    model = Net(forward, buffers, embed=embed, head=head, **members).bfloat16()
    model.offset = torch.randn(4).bfloat16()
    ids, table = torch.tensor([5, 0, 2]), torch.randn(6).bfloat16()
    shipped = ship(model, ids, table)
    assert shipped.weights.keys() == {"embed.weight", "turned", "_big", "self.table"}
    assert list(shipped.arguments)[:2] == ["ids", "table"]
    assert_same(shipped(ids=ids, table=table), model(ids, table))


def test_nested_inputs_and_outputs(ship):
    Pair = collections.namedtuple("Pair", "low high")

    def forward(self, batch, power, *rest, unread, gain):
        y = (batch["a"] - batch["b"][1]) ** power * gain + rest[0]
        return {"y": y, "none": None, "ends": Pair(y.min(), batch["a"].T), "count": y.shape[0]}

    x, z = torch.randn(2, 3, 2)
    # One tensor serves as several examples.
    shipped = ship(Net(forward), {"a": x, "b": [None, x]}, 2, x, kwargs=dict(gain=x, unread=x))
    assert list(shipped.arguments) == ["batch.a", "batch.b.1", "rest.0", "gain", "unread"]
    assert list(shipped.results) == ["y", "ends.low", "ends.high", "count"]
    y = (x - z) ** 2 * (x + 1) + z * 2
    found = shipped(**dict(zip(shipped.arguments, [x, z, z * 2, x + 1, x], strict=True)))
    assert_same(found, [y, y.min(), x.T, torch.tensor(3)])


def test_buffers_and_inputs_that_change_are_donated(ship):
    def forward(self, x, at, log):
        self._cache[:, at] = x[:, None]
        self.count += 1
        self.last.copy_(x.exp())
        log.mul_(2)
        return self._cache.sum(1) + self.norm(torch.stack([x, self.last]))[0], x + 1

    buffers = dict(_cache=torch.zeros(4, 8), count=torch.tensor(0), last=torch.zeros(4))
    model = Net(forward, buffers, norm=nn.BatchNorm1d(4))
    shipped = ship(model, torch.randn(4), torch.tensor([0]), torch.ones(4))
    assert model.count == 0
    donated = {name for name, each in shipped.arguments.items() if each.donated}
    statistics = {"norm.running_mean", "norm.running_var", "norm.num_batches_tracked"}
    assert donated == {"_cache", "count", "last", "log"} | statistics
    names = list(shipped.arguments)
    reused = {x.name: names[x.reuses] for x in shipped.results.values() if x.reuses is not None}
    assert reused.keys() >= {"_cache", "count", "log"} and list(reused) == list(reused.values())

    for step in range(3):
        inputs = dict(x=torch.randn(4), at=torch.tensor([step]), log=torch.randn(4))
        found = shipped(**copy.deepcopy(inputs))
        assert_same(found, [model(**inputs), inputs["log"]], 1e-4)
    state = dict(model.named_buffers())
    assert_same([shipped.weights[name] for name in state], list(state.values()))


def test_a_buffer_that_changes_must_have_memory_of_its_own(ship):
    whole = torch.zeros(8)
    model = Net(lambda self, x: self.a.add_(x) + self.b[:4], dict(a=whole[:4], b=whole[2:]))
    with pytest.raises(frit.ArgumentError, match="changes a, which shares memory with b"):
        ship(model, torch.ones(4))
    model.b = whole[4:].fill_(2)
    assert_same(ship(model, torch.ones(4))(x=torch.ones(4)), torch.full([4], 3.0))


def test_attention_at_any_size(ship):
    def forward(self, x, keep):
        q = x.unflatten(-1, (2, 16)).transpose(1, 2).contiguous()
        y = F.scaled_dot_product_attention(q, q, q, keep[:, None, None])
        return self.layer(y.transpose(1, 2).flatten(2)) / math.sqrt(2) / x.shape[1] ** 0.5

    def draw(batch, length):
        return dict(x=torch.randn(batch, length, 32), keep=torch.rand(batch, length) < 0.9)

    model = Net(forward, layer=nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)).eval()
    sizes = {0: Dim("batch"), 1: Dim("length", max=512)}
    shipped = ship(model, *draw(2, 24).values(), dynamic_shapes=(sizes, sizes))
    attentions = [x for x in shipped.function.kernels if "fused.attention" in str(x.ops)]
    assert [each.schedule for each in attentions] == ["online"] * 2
    for inputs in (draw(1, 1), draw(3, 70)):
        assert_same(shipped(**inputs), model(**inputs))


def test_a_call_must_meet_the_guards_of_the_trace(ship):
    def forward(self, x, y, z, count):
        x = x * count if x.shape[0] > 4 else -x
        return x.sum(0), y.view(-1, 3).sum(0), z.sum() + z.shape[0]

    model, n = Net(forward), Dim("n")
    sizes = {0: Dim.AUTO}, {0: 3 * n}, {0: 3 * n + 1}, Dim.DYNAMIC
    shipped = ship(model, *map(torch.randn, (6, 6, 7)), 3, dynamic_shapes=sizes)

    def call(*lengths):
        inputs = dict(zip("xyz", map(torch.randn, lengths), strict=True), count=7)
        assert_same(shipped(**inputs), model(**inputs))

    call(5, 12, 13)
    with pytest.raises(frit.ArgumentError, match=r"traced for x.shape\[0\] >=? [45]"):
        call(4, 6, 7)
    with pytest.raises(frit.ArgumentError, match=r"expected y.shape\[0\] to be"):
        call(5, 7, 7)
    with pytest.raises(frit.ArgumentError, match=r"expected z.shape\[0\] to be .*y.shape\[0\]"):
        call(5, 6, 10)


def test_sizes_that_are_rounded(ship):
    def forward(self, x):
        n = x.shape[-1]
        halves = [F.interpolate(x, scale_factor=scale) for scale in (0.5, 1.5)]
        return *halves, F.pad(x, (0, math.ceil(n / 4) * 4 - n + 2)), x.roll((2 - n) % 3, -1)

    model = Net(forward)
    shipped = ship(model, torch.randn(1, 2, 9), dynamic_shapes=({2: Dim.DYNAMIC},))
    for x in (torch.randn(1, 2, 15), torch.randn(1, 2, 30)):
        assert_same(shipped(x=x), model(x))


@pytest.mark.filterwarnings("ignore:.*_flat_weights")
def test_a_recurrent_layer(ship):
    model, x = nn.LSTM(8, 16), torch.randn(3, 2, 8)
    assert_same(ship(model, x)(input=x), model(x))


def test_a_weight_of_a_subclass_is_stored_as_its_parts(ship):
    class Scaled(torch.Tensor):
        def __new__(cls, codes, scale):
            x = cls._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)
            x.codes, x.scale = codes, scale
            return x

        def __tensor_flatten__(self):
            return ["codes", "scale"], None

        @staticmethod
        def __tensor_unflatten__(parts, *_):
            return Scaled(**parts)

        @classmethod
        def __torch_dispatch__(cls, op, types, args, kwargs=None):
            if op is torch.ops.aten.detach.default:
                return Scaled(args[0].codes, args[0].scale)
            return op(*(x.codes * x.scale if isinstance(x, cls) else x for x in args))

    weight = Scaled(torch.randint(-9, 9, (4, 3), dtype=torch.int8), torch.rand(3))
    model = Net(lambda self, x: x @ self.w, w=nn.Parameter(weight, requires_grad=False))
    x = torch.randn(2, 4)
    shipped = ship(model, x)
    assert shipped.weights.keys() == {"w.codes", "w.scale"}
    assert_same(shipped(x=x), model(x))
    assert isinstance(model.w, Scaled)


def test_branches_and_assertions(ship):
    def forward(self, x):
        torch._assert_async((x < 9).all(), "x is too large")
        x = torch.cond(x.shape[0] > 4, torch.sin, torch.cos, (x,))
        return torch.cond(x.sum() > 0, lambda x: x * self.w, lambda x: -x, (x,))

    model = Net(forward, w=nn.Parameter(torch.randn(1)))
    shipped = ship(model, torch.ones(3), dynamic_shapes=({0: Dim("n")},))
    for x in (torch.ones(3), torch.ones(5), -torch.ones(6)):
        assert_same(shipped(x=x), model(x))
    with pytest.raises(frit.CheckError, match="x is too large"):
        shipped(x=torch.full([3], 10.0))


def test_each_call_draws_other_random_numbers(ship):
    shipped = ship(Net(lambda self, x: x + torch.rand_like(x)), torch.zeros(4096))
    first, second = (shipped(x=torch.zeros(4096))[0] for _ in range(2))
    assert list(shipped.weights) == ["random_key"]
    assert abs(first.mean() - 0.5) < 0.03
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.1


def test_all_that_is_missing_is_named_with_its_line(tmp_path):
    def forward(self, x):
        y = x.mode(0).values + 1
        count = x.argmax().item()
        return torch.linalg.eigvalsh(x * y) * count

    (tmp_path / "net.frit").write_bytes(b"old")
    with pytest.raises(frit.torch.UnsupportedError) as caught:
        frit.torch.export(Net(forward), (torch.eye(3),), tmp_path / "net.frit")
    lines, first = str(caught.value).splitlines()[1:], forward.__code__.co_firstlineno + 1
    for i, op in enumerate(["aten.mode", "aten._local_scalar_dense", "eigh"]):
        assert op in lines[i] and lines[i].endswith(f"{__file__}:{first + i}")
    assert [each.read_bytes() for each in tmp_path.glob("net.*")] == [b"old"]


def test_a_function_is_not_a_model(tmp_path):
    with pytest.raises(frit.ArgumentError, match=r"expected a torch\.nn\.Module, found function"):
        frit.torch.export(lambda x: x, (torch.eye(3),), tmp_path / "net.frit")


def test_targets_need_no_device(tmp_path):
    model, x, path = nn.Linear(64, 64).half(), torch.randn(64, 64).half(), tmp_path / "net.frit"
    module = frit.torch.export(model, (x,), path, target="cuda:sm_90a")
    assert "wgmma" in module.kernels[0].schedule
    frit.torch.export(model, (x,), path, target="cuda:sm_80;cpu:x86-64-v2")
    found = frit.load(path, "cpu")(x, **load_file(tmp_path / "net.safetensors"))
    assert_same(found, model(x))


def test_random_numbers_suit_all_of_several_targets(tmp_path):
    path, x = tmp_path / "net.frit", torch.ones(999)
    frit.torch.export(nn.Dropout(), (x,), path, target="cuda:sm_80;vulkan:minimal;cpu")
    y, _ = frit.load(path, "cpu")(x, **load_file(tmp_path / "net.safetensors"))
    assert y.unique().tolist() == [0, 2] and 0.8 < y.mean() < 1.2


def test_a_device_is_not_a_target_spec(tmp_path):
    with pytest.raises(frit.ArgumentError, match="expected a target spec"):
        frit.torch.export(nn.ReLU(), (torch.eye(3),), tmp_path / "a", target=frit.devices()[0])
