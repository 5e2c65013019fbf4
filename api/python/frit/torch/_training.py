"""Splits a training graph into its forward and its backward pass.

PyTorch's min-cut partitioner chooses what the forward pass saves, and what the
backward pass computes again. It takes every op to be a pure function of tensors
that never change. This module mends its input and its output where that is untrue.
"""

import collections
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd import descriptors
from torch._ops import OpOverload
from torch.fx.experimental.proxy_tensor import py_sym_types
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointPolicy

from frit.torch._builder import Builder
from frit.torch._duplicates import merge_duplicates
from frit.torch._errors import UnsupportedError
from frit.torch._importer import Importer, get_example, get_tensors, is_view
from frit.torch._joint import simplify
from frit.torch._layouts import is_dense
from frit.torch._lowerings.random import KEYED, draw_key
from frit.torch._nodes import find_base, insert
from frit.torch._recomputing import is_free_to_recompute
from frit.torch._rounding import round_logits_alike
from frit.torch._types import known

aten = torch.ops.aten

#: By rank. With fewer channels than these, a pixel fills no vector.
_CHANNELS_LAST, _FEWEST_CHANNELS = {4: torch.channels_last, 5: torch.channels_last_3d}, 16


def _is_random(node: fx.Node) -> bool:
    """Whether it draws from a generator, itself or in the body of a higher-order op."""
    if node.op == "get_attr" and isinstance(body := get_example(node), fx.GraphModule):
        return any(map(_is_random, body.graph.nodes))
    if isinstance(node.target, OpOverload):
        return torch.Tag.nondeterministic_seeded in node.target.tags
    bodies = [each for each in node.all_input_nodes if each.op == "get_attr"]
    return node.target is draw_key or any(map(_is_random, bodies))


def _is_of_backward(node: fx.Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


# Before the split


def _can_lower(node: fx.Node) -> bool:
    try:
        Importer(Builder(), get_tensors(node)[0].device, lambda _: False).lower(node)
    except UnsupportedError:
        return False
    return True


def _prepare_draws(graph: fx.Graph) -> None:
    """Makes each draw that may be recomputed a pure function of a key, which is saved instead."""
    for node in [each for each in graph.nodes if each.op == "call_function" and _is_random(each)]:
        may_repeat = partitioners.must_recompute(node) or config.activation_memory_budget < 1
        if _is_of_backward(node):
            # Otherwise the forward pass would draw it, once for all backward passes.
            node.meta["partitioner_tag"] = "must_be_in_backward"
        elif may_repeat and isinstance(node.target, OpOverload) and _can_lower(node):
            with graph.inserting_before(node):
                key = insert(graph, node, draw_key, get_tensors(node)[0].device)
            key.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            node.target, node.args = KEYED, (key, node.target, *node.args)


def _find_mutated_inputs(joint: fx.Graph) -> set[str]:
    """Their names. The graph itself writes some, and returns the new values of the others."""

    def unwrap(description: Any) -> Any:
        parts = descriptors.SubclassGetAttrAOTInput | descriptors.SubclassGetAttrAOTOutput
        return unwrap(description.base) if isinstance(description, parts) else description

    outputs = map(unwrap, pytree.tree_leaves(joint.output_node().meta.get("desc")))
    returned = [
        x.mutated_input for x in outputs if isinstance(x, descriptors.InputMutationAOTOutput)
    ]
    return {
        node.name
        for node in joint.find_nodes(op="placeholder")
        if unwrap(node.meta.get("desc")) in returned
        or any(_writes(user, node) and not _is_of_backward(user) for user in node.users)
    }


def find_data(examples: Sequence[Any]) -> set[int]:
    """The positions of the tensors that are no parameters, and have no gradients."""
    tensors = {i: x for i, x in enumerate(examples) if torch.is_tensor(x)}
    return {i for i, x in tensors.items() if not (x.requires_grad or isinstance(x, nn.Parameter))}


def _find_unsaved_inputs(joint: fx.Graph, data: set[int]) -> set[str]:
    """The names of the buffers and data of which eager saves only what it computes from them.

    A program may write these before the backward pass, as MoCo does its queue.
    """

    def is_data(description: Any) -> bool:
        return isinstance(description, descriptors.PlainAOTInput) and description.idx in data

    def is_saved(node: fx.Node) -> bool:
        return any(_is_of_backward(x) or (is_view(x) and is_saved(x)) for x in node.users)

    inputs = joint.find_nodes(op="placeholder")
    return {node.name for node in inputs if is_data(node.meta.get("desc")) and not is_saved(node)}


def _writes(user: fx.Node, node: fx.Node) -> bool:
    """Whether `user` gives the input `node` new values or a new storage."""
    op = user.target
    is_in_place = isinstance(op, OpOverload) and op.namespace == "aten" and op._schema.is_mutable
    return is_in_place and user.args[0] is node


# After the split


def _is_number(node: fx.Node) -> bool:
    return isinstance(get_example(node), py_sym_types)


def _list_convolved_shapes(graph: fx.Graph) -> set[str]:
    """Those of the operands and results of dense convolutions, as text: a size may be a symbol."""
    shapes = set()
    for node in graph.find_nodes(op="call_function", target=aten.convolution.default):
        x, weight, *_, groups = node.args
        for each in map(get_example, (x, weight, node) if groups == 1 else ()):
            if each.ndim in _CHANNELS_LAST and not known(each.shape[1] < _FEWEST_CHANNELS):
                shapes.add(str(each.shape))
    return shapes


class _Passes:
    """The two graphs, and what the first saves for the second.

    The forward pass returns its results, the saved tensors and then the saved numbers.
    The backward pass takes the saved numbers, the saved tensors and then the cotangents.
    """

    def __init__(self, forward: fx.Graph, backward: fx.Graph, num_results: int) -> None:
        self._forward, self._backward = forward, backward
        outputs: Any = forward.output_node().args[0]
        self._results = outputs[:num_results]
        saved = sorted(outputs[num_results:], key=_is_number, reverse=True)
        arguments = backward.find_nodes(op="placeholder")
        #: The backward pass's argument for each saved node.
        self._saved: dict[fx.Node, fx.Node] = dict(zip(saved, arguments, strict=False))

    def keep_draws(self) -> None:
        """Saves the random numbers that the backward pass would draw anew."""
        drawn = {node.name: node for node in self._forward.nodes}
        for node in list(self._backward.nodes):
            if node.op == "call_function" and node.name in drawn and _is_random(node):
                self._reuse(node, drawn)

    def _reuse(self, node: fx.Node, originals: dict[str, fx.Node]) -> None:
        for user in [each for each in node.users if each.target is operator.getitem]:
            if user.name not in originals:
                with self._forward.inserting_after(originals[node.name]):
                    originals[user.name] = self._forward.node_copy(
                        user, lambda x: originals[x.name]
                    )
            self._reuse(user, originals)
        if node.users:
            node.replace_all_uses_with(self._save(originals[node.name]))
        self._backward.erase_node(node)

    def recompute_what_is_free(self) -> None:
        """Each such tensor is computed just before its first reader."""
        kept = {find_base(each) for each in self._results if isinstance(each, fx.Node)}
        for node in [each for each in self._forward.nodes if each in self._saved]:
            argument = self._saved[node]
            if not argument.users or find_base(node) in kept:
                continue
            if is_free_to_recompute(node, self._saved):
                del self._saved[node]
                with self._backward.inserting_before(min(argument.users)):
                    argument.replace_all_uses_with(self._compute_again(node, {}))
                self._backward.erase_node(argument)

    def _compute_again(self, node: fx.Node, copies: dict[fx.Node, fx.Node]) -> fx.Node:
        if node in self._saved:
            return self._saved[node]
        if node not in copies:
            operands = {each: self._compute_again(each, copies) for each in node.all_input_nodes}
            copies[node] = self._backward.node_copy(node, operands.__getitem__)
        return copies[node]

    def protect_saved_tensors(self, mutated: set[str]) -> None:
        """Keeps the backward pass from reading a saved tensor that has since been written."""
        for node, argument in list(self._saved.items()):
            base = find_base(node)
            if base.name in mutated:
                readers = [user for user in argument.users if not _writes(user, argument)]
                snapshot = self._save(self._take_snapshot(node)) if readers else argument
                for user in readers:
                    user.replace_input_with(argument, snapshot)
            elif base is not node and (base.op == "placeholder" or base in self._results):
                # The host's views do not share the version counter by which autograd sees a write.
                del self._saved[node]
                with self._backward.inserting_before(self._find_first_op()):
                    argument.replace_all_uses_with(self._view_again(node))
                self._backward.erase_node(argument)

    def save_channels_last(self) -> None:
        """Convolutions run best with their channels last, whatever the model's memory format."""
        shapes = _list_convolved_shapes(self._forward)
        outputs = [each for each in (*self._results, *self._saved) if isinstance(each, fx.Node)]
        readers = collections.Counter(map(find_base, outputs))
        for node in [
            each for each in self._saved if each.op != "placeholder" and readers[each] == 1
        ]:
            x = get_example(node)
            is_plain = (
                torch.is_tensor(x) and str(x.shape) in shapes and is_dense(x, [*range(x.ndim)])
            )
            if is_plain and self._saved[node].users:
                self._save_in(node, _CHANNELS_LAST[x.ndim])

    def _save_in(self, node: fx.Node, memory_format: torch.memory_format) -> None:
        """Within a program, a clone is free. An op on the host gets the strides that it had."""
        argument = self._saved[node]
        with self._forward.inserting_after(node):
            stored = insert(
                self._forward, node, aten.clone.default, node, memory_format=memory_format
            )
        self._saved = {stored if each is node else each: x for each, x in self._saved.items()}
        argument.meta["val"], readers = get_example(stored), [*argument.users]
        with self._backward.inserting_before(min(readers)):
            plain = insert(
                self._backward,
                argument,
                aten.clone.default,
                argument,
                memory_format=torch.contiguous_format,
            )
        for reader in readers:
            reader.replace_input_with(argument, plain)

    def _take_snapshot(self, node: fx.Node) -> fx.Node:
        inputs = self._forward.find_nodes(op="placeholder")
        with self._forward.inserting_after(inputs[-1] if node in inputs else node):
            return insert(self._forward, node, aten.clone.default, node)

    def _view_again(self, node: fx.Node) -> fx.Node:
        if find_base(node) is node:
            return self._save(node)
        operands = {each: self._view_again(each) for each in node.all_input_nodes}
        return self._backward.node_copy(node, operands.__getitem__)

    def _find_first_op(self) -> fx.Node:
        first: fx.Node = next(node for node in self._backward.nodes if node.op != "placeholder")
        return first

    def _save(self, node: fx.Node) -> fx.Node:
        if node not in self._saved:
            with self._backward.inserting_before():
                argument = self._backward.placeholder(f"saved_{node.name}")
            argument.meta["val"] = get_example(node)
            self._saved = {node: argument} | self._saved
        return self._saved[node]

    def finish(self) -> None:
        for node, argument in list(self._saved.items()):
            if not argument.users and not _is_number(node):
                self._backward.erase_node(self._saved.pop(node))
        numbers = [argument for node, argument in self._saved.items() if _is_number(node)]
        for argument in reversed(numbers):
            if (first := next(iter(self._backward.nodes))) is not argument:
                first.prepend(argument)
        self._forward.output_node().args = ((*self._results, *sorted(self._saved, key=_is_number)),)


def split_passes(
    joint: fx.GraphModule,
    inputs: Any,
    *,
    data: set[int],
    num_fwd_outputs: int,
    static_lifetime_input_indices: list[int] | None = None,
    **settings: Any,
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """AOTAutograd's `partition_fn`. `data` is what `find_data` gives for Dynamo's inputs."""
    simplify(joint.graph)
    mutated = _find_mutated_inputs(joint.graph) | _find_unsaved_inputs(joint.graph, data)
    if config.cse:
        merge_duplicates(joint.graph)
    _prepare_draws(joint.graph)
    # Saving a parameter or a buffer is free, unless it needs a snapshot.
    names = [node.name for node in joint.graph.find_nodes(op="placeholder")]
    free = [i for i in static_lifetime_input_indices or () if names[i] not in mutated]
    with config.patch(cse=False):
        forward, backward = partitioners.min_cut_rematerialization_partition(
            joint,
            inputs,
            num_fwd_outputs=num_fwd_outputs,
            static_lifetime_input_indices=free,
            **settings,
        )
    passes = _Passes(forward.graph, backward.graph, num_fwd_outputs)
    passes.keep_draws()
    passes.recompute_what_is_free()
    passes.protect_saved_tensors(mutated)
    passes.save_channels_last()
    passes.finish()
    round_logits_alike(forward.graph, backward.graph)
    forward.recompile()
    backward.recompile()
    return forward, backward
