"""Products over ragged groups of rows, and the mixtures of experts that use them."""

import copy
import itertools

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import frit.torch
from harness import run_tool
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401

#: The sizes of the groups.
GROUPS = {
    "uneven": [40, 0, 8, 1, 31, 0],
    "all in one": [0, 0, 80, 0, 0, 0],
    "one past a tile each": [17, 17, 17, 17, 9, 3],
}


def draw(*shape):
    return torch.randn(shape).bfloat16().requires_grad_()


def offsets(sizes):
    return torch.tensor(sizes).cumsum(0, dtype=torch.int32)


def by_rows(x, w, ends):
    """Rows after the last group are zeros."""
    spans = list(itertools.pairwise([0, *ends.tolist()]))
    parts = [x[start:end] @ each for (start, end), each in zip(spans, w, strict=True)]
    return torch.cat([*parts, x.new_zeros(len(x) - spans[-1][1], w.shape[-1])])


def test_groups_of_rows_and_their_gradients(target):
    compiled = Compiled(torch._grouped_mm, target)
    for sizes in [*GROUPS.values(), [9, 0, 20, 0, 0, 3]]:
        check(
            by_rows, draw(80, 24), draw(6, 24, 40), offsets(sizes), target=target, compiled=compiled
        )
    assert len(compiled.modules) == 2


def test_a_group_is_not_spoilt_by_its_neighbours():
    x, w, ends = draw(80, 24), draw(6, 24, 40), offsets(GROUPS["uneven"])
    grad = torch.ones(80, 40).bfloat16()
    x.data[40], w.data[1], grad[48] = torch.nan, torch.nan, torch.inf
    found, expected = (
        [y := f(x, w, ends), *torch.autograd.grad(y, [x, w], grad)]
        for f in (Compiled(torch._grouped_mm), by_rows)
    )
    assert_same(found, expected)


def test_the_other_forms():
    def multiply(a, b, c, ends):
        return (
            torch._grouped_mm(a, b, ends),
            torch._grouped_mm(a, c),
            torch._grouped_mm(b, b.T, ends),
        )

    a, b, c = draw(3, 8, 16), draw(16, 48), draw(3, 16, 8)
    check(multiply, a.detach(), b.detach(), c.detach(), offsets([8, 0, 40]))


def test_any_number_of_rows():
    compiled = Compiled(torch._grouped_mm, dynamic=True)
    for sizes in ([5, 0, 30], [1, 1, 0], [70, 64, 1]):
        check(by_rows, draw(sum(sizes), 16), draw(3, 16, 8), offsets(sizes), compiled=compiled)


@pytest.mark.parametrize("ends", [[8, 4, 16], [4, 8, 17], [-1, 8, 16]])
def test_bad_offsets_are_an_error(ends):
    with pytest.raises(frit.CheckError, match="offsets that never decrease"), torch.no_grad():
        Compiled(torch._grouped_mm)(draw(16, 8), draw(3, 8, 8), torch.tensor(ends).int())


class Grouped(torch.nn.Module):
    def forward(self, x, w, ends):
        return torch._grouped_mm(x, w.mT, ends)


def export(folder, rows, groups, side, target):
    sizes = torch.randint(groups, [rows]).bincount(minlength=groups).tolist()
    inputs = dict(x=draw(rows, side), w=draw(groups, side, side), ends=offsets(sizes))
    return frit.torch.export(
        Grouped(), (*inputs.values(),), folder / "m.frit", None, target
    ), inputs


def test_few_rows_only_index_the_weights(tmp_path):
    module, inputs = export(tmp_path, 8, 64, 128, "cpu")
    with torch.no_grad():
        assert_same(module(**inputs), by_rows(inputs["x"], inputs["w"].mT, inputs["ends"]))
        assert module["main"].workspace_bytes(**inputs) < 128 * 128


@pytest.mark.parametrize(("chip", "path"), [("sm_90a", "wgmma"), ("sm_80", "mma.sync")])
def test_experts_are_read_in_place_by_matrix_units(tmp_path, chip, path):
    module, inputs = export(tmp_path, 300, 3, 320, f"cuda:{chip}")
    (product,) = [each for each in module.kernels if "contraction" in each.schedule]
    assert path in product.schedule and "right operand" not in product.missed
    assert "w[" in product.formula
    save_file({name: x.detach() for name, x in inputs.items()}, tmp_path / "in.safetensors")
    files = f"--input={tmp_path}/in.safetensors", f"--output={tmp_path}/out.safetensors"
    run_tool("frit-run", tmp_path / "m.frit", "--simulate", *files)
    expected = by_rows(inputs["x"], inputs["w"].mT, inputs["ends"])
    assert_same(load_file(tmp_path / "out.safetensors"), expected)


def build_mixture(dtype):
    sizes = dict(vocab_size=64, hidden_size=32, moe_intermediate_size=16, num_hidden_layers=1)
    heads = dict(num_attention_heads=2, num_key_value_heads=1, head_dim=16)
    config = hf.Qwen3MoeConfig(**sizes, **heads, num_experts=8, num_experts_per_tok=2)
    return hf.Qwen3MoeForCausalLM(config).to(dtype)


def test_a_mixture_of_experts_trains_as_one_program_a_pass(device):
    # In 5.17, the gradient of experts in f32 reads their sizes on the host, and cannot be traced.
    pytest.importorskip("transformers", minversion="5.18")
    model, ids = build_mixture(torch.float32), torch.randint(64, (2, 20))
    twin = copy.deepcopy(model).to(device)
    compiled = Compiled(twin)
    outcomes = []
    for run, own, x in ((compiled, twin, ids.to(device)), (model, model, ids)):
        loss = run(x, labels=x, use_cache=False).loss
        outcomes.append([loss, *torch.autograd.grad(loss, list(own.parameters()))])
    assert_same(*outcomes, 1e-4)
    assert "grouped_mm" in compiled.sources[0] and len(compiled.modules) == 2


@torch.no_grad()
@pytest.mark.parametrize("tokens", [1, 24])
def test_the_experts_of_transformers_in_bfloat16(tokens):
    experts = build_mixture(torch.bfloat16).model.layers[0].mlp.experts
    weights, chosen = torch.rand(tokens, 8).bfloat16().topk(2)
    compiled = check(experts, draw(tokens, 32).detach(), chosen, weights)
    assert "aten._grouped_mm" in compiled.sources[0] and len(compiled.modules) == 1


def test_sorted_tokens_are_gathered_and_not_scattered_back(target):
    def combine(rows, order, weights):
        unsorted = torch.zeros_like(rows).index_copy(0, order, rows)
        return (unsorted.view(*weights.shape, -1) * weights[..., None]).sum(1)

    order = torch.randperm(96)
    compiled = check(combine, torch.randn(96, 64), order, torch.rand(12, 8), target=target)
    (module,) = compiled.modules
    assert not any(x.schedule.startswith("scatter") and "arg0" in x.formula for x in module.kernels)
    if target == "cpu":
        with pytest.raises(IndexError):
            compiled(torch.randn(96, 64), order + 1, torch.rand(12, 8))
