"""Has real frontends write small models: `python frontend_models.py torch-mlir|jax FOLDER`.

Each NAME gets NAME.mlir as the frontend wrote it, and NAME.pickle with the arguments and the
frontend's own results of some calls. The frontends bring their own LLVM and threads, so they stay
out of the tests' process.
"""

import functools
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

TORCH_MODELS = ["resnet18", "mobilenet_v3", "vit", "bert", "gpt2", "llama"]
FROM_TORCH = [f"{name}-{form}" for name in TORCH_MODELS for form in ("linalg", "tosa")]
FROM_TORCH += ["bert-dynamic", "indexing-linalg", "indexing-generic", "attention-linalg"]
FROM_JAX = ["rnn", "rnn_gradient", "dropout", "embedding_gradient", "sorts", "updates"]
FROM_JAX += ["while_loop", "cond", "switch"]


def save(folder, name, text, calls):
    (folder / f"{name}.mlir").write_text(text)
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(calls))


def torch_models():
    import torch
    import transformers as hf
    from torch import nn

    class Call(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, *arguments):
            return self.function(*self.parts, *arguments)

    def convolution(a, b, size, stride=1, groups=1):
        conv = nn.Conv2d(a, b, size, stride, size // 2, groups=groups, bias=False)
        nn.init.kaiming_normal_(conv.weight)
        return nn.Sequential(conv, nn.BatchNorm2d(b))

    def bottleneck(a, size, wide, b, excites, activation, stride):
        narrow = max(8, (wide // 4 + 4) // 8 * 8)
        gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            *(nn.Conv2d(wide, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, wide, 1), nn.Hardsigmoid()),
        )
        body = nn.Sequential(
            *([convolution(a, wide, 1), activation()] if wide != a else []),
            *(convolution(wide, wide, size, stride, wide), activation()),
            *([Call(lambda gate, x: x * gate(x), gate)] if excites else []),
            convolution(wide, b, 1),
        )
        return Call(lambda body, x: x + body(x), body) if (a, stride) == (b, 1) else body

    def mobilenet_v3():
        relu, swish = nn.ReLU, nn.Hardswish
        blocks = [
            (16, 3, 16, 16, True, relu, 2),
            (16, 3, 72, 24, False, relu, 2),
            (24, 3, 88, 24, False, relu, 1),
            (24, 5, 96, 40, True, swish, 2),
            *[(40, 5, 240, 40, True, swish, 1)] * 2,
            (40, 5, 120, 48, True, swish, 1),
            (48, 5, 144, 48, True, swish, 1),
            (48, 5, 288, 96, True, swish, 2),
            *[(96, 5, 576, 96, True, swish, 1)] * 2,
        ]
        return nn.Sequential(
            *(convolution(3, 16, 3, 2), swish()),
            *(bottleneck(*block) for block in blocks),
            *(convolution(96, 576, 1), swish(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            *(nn.Linear(576, 1024), swish(), nn.Linear(1024, 10)),
        )

    def first(model, **options):
        return Call(lambda model, *arguments: model(*arguments, **options)[0], model)

    def indexing(x, i):
        scattered = x.scatter_add(1, i, x[:, :3]), x.index_put((i[:, 0],), x * 2, accumulate=True)
        return *scattered, x.cumsum(1), *x.sort(1), *x.topk(3, 0), x.argmax(1)

    def attention(q, k, v, keep):
        attend = nn.functional.scaled_dot_product_attention
        return attend(q, k, v, is_causal=True), attend(q, k, v, keep, scale=0.25)

    def text(batch, length):
        kept = torch.arange(length) < length - torch.arange(batch)[:, None]
        return torch.randint(100, (batch, length)), kept.long()

    torch.manual_seed(0)
    layers = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=4)
    layers |= dict(intermediate_size=128, vocab_size=100, initializer_range=0.1)
    resnet = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[2] * 4, layer_type="basic"
    )
    gpt2 = hf.GPT2Config(
        vocab_size=100, n_embd=64, n_layer=2, n_head=4, attn_implementation="eager"
    )
    llama = hf.LlamaConfig(num_key_value_heads=2, **layers)
    image, tokens = [torch.randn(2, 3, 64, 64)], text(2, 16)[:1]
    heads = [*torch.randn(3, 2, 2, 8, 16), torch.rand(2, 2, 8, 8) + torch.eye(8) > 0.5]
    return {
        "resnet18": (first(hf.ResNetModel(resnet)), image),
        "mobilenet_v3": (mobilenet_v3(), image),
        "vit": (first(hf.ViTModel(hf.ViTConfig(image_size=64, **layers))), image),
        "bert": (
            first(hf.BertModel(hf.BertConfig(**layers))),
            text(2, 16),
            text(3, 37),
            text(1, 1),
        ),
        "gpt2": (first(hf.GPT2Model(gpt2), use_cache=False), tokens),
        "llama": (first(hf.LlamaModel(llama), use_cache=False), tokens),
        "indexing": (Call(indexing), [torch.randn(4, 9), torch.randint(4, (4, 3))]),
        "attention": (Call(attention), heads),
    }


def write_torch_mlir(folder):
    import torch
    from torch_mlir import fx
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    models = torch_models()

    @functools.cache
    def export(key, is_dynamic):
        """The slow half of torch-mlir's import, which the forms of a model share."""
        model, call, *_ = models[key]
        for part in model.eval().modules():
            part._non_persistent_buffers_set.clear()  # torch-mlir finds only persistent ones.
        shapes, table = None, dict(get_decomposition_table())
        if is_dynamic:
            shapes = [(dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC),) * 2]
            del table[torch.ops.aten.linear.default]
        program = torch.export.export(model, tuple(call), dynamic_shapes=shapes)
        return program if key == "attention" else program.run_decompositions(table)

    for name in FROM_TORCH:
        key, form = name.split("-")
        model, *calls = models[key]
        options = dict(output_type="tosa" if form == "tosa" else "linalg-on-tensors")
        if key == "attention":
            options["backend_legal_ops"] = ["aten.scaled_dot_product_attention"]
        program = export(key, form == "dynamic")
        module = fx.export_and_import(program, decomposition_table={}, **options)
        known = []
        for call in calls if form == "dynamic" else calls[:1]:
            results = torch.utils._pytree.tree_leaves(model(*call))
            known.append([[x.detach().numpy() for x in part] for part in (call, results)])
        save(folder, name, module.operation.get_asm(print_generic_op_form=form == "generic"), known)


def jax_programs():
    import jax
    import jax.numpy as jnp
    from jax import lax

    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(0, 0.5, shape).astype(np.float32)

    def rnn(w, u, xs, h):
        return lax.scan(lambda h, x: [jnp.tanh(x @ w + h @ u)] * 2, h, xs)

    def dropout(key, x):
        return jnp.where(jax.random.bernoulli(key, 0.8, x.shape), x / 0.8, 0)

    def sorts(x):
        by_two = jnp.lexsort((x[0], x[1] > 0))
        return jnp.sort(x), jnp.argsort(x, 0), by_two, lax.top_k(x, 3), x.argmax(1)

    def updates(x, i):
        stepped = lax.fori_loop(0, 3, lambda k, x: x.at[k].add(x[k + 1]), x)
        moved = lax.dynamic_update_slice(x, x[:2] + 1, (i, 0))
        dropping = x.at[i].set(7), x.at[jnp.stack([i, 2, -i]), 1].mul(3)
        return stepped, moved, *dropping, x.cumsum(1), jnp.pad(x[::-1], 1, constant_values=x[0, 0])

    def while_loop(x):
        return lax.while_loop(
            lambda s: abs(s[1]).sum() < 50, lambda s: (s[0] + 1, s[1] * 2), (1, x)
        )

    def cond(x):
        return lax.cond(x.sum() > 0, jnp.sin, lambda x: x * 2, x)

    def switch(i, x):
        return lax.switch(i, [jnp.sin, jnp.cos, jnp.exp], x)

    row = abs(normal(8))
    weights = normal(8, 16), normal(16, 16), normal(6, 4, 8), normal(4, 16)
    ids = random.integers(-10, 10, (3, 5), np.int32)
    return {
        "rnn": (rnn, weights),
        "rnn_gradient": (jax.grad(lambda *a: rnn(*a)[1].sum(), (0, 1)), weights),
        "dropout": (dropout, [np.uint32([0, 42]), normal(4, 64)]),
        "embedding_gradient": (jax.grad(lambda t, i: (t[i] ** 2).sum()), [normal(10, 8), ids]),
        "while_loop": (while_loop, [row], [row * 99]),
        "cond": (cond, [row], [-row]),
        "switch": (switch, *([np.array(i, np.int32), row] for i in range(-1, 4))),
        "sorts": (sorts, [normal(4, 9).round(1)]),
        "updates": (updates, *([normal(6, 4), np.array(i, np.int32)] for i in (1, 9))),
    }


def write_jax(folder):
    import jax

    programs = jax_programs()
    command = [Path(sys.executable).with_name("iree-opt")]
    command.append("--iree-stablehlo-input-transformation-pipeline")
    for name in FROM_JAX:
        function, *calls = programs[name]
        function = jax.jit(function)
        stablehlo = function.lower(*calls[0]).as_text()
        text = subprocess.check_output(command, input=stablehlo, text=True)
        known = []
        for call in calls:
            # IREE takes the signs off the signature.
            signless = [x.view(x.dtype.str.replace("u", "i")) for x in call]
            known.append([signless, [np.asarray(y) for y in jax.tree.leaves(function(*call))]])
        save(folder, name, text, known)


if __name__ == "__main__":
    {"torch-mlir": write_torch_mlir, "jax": write_jax}[sys.argv[1]](Path(sys.argv[2]))
