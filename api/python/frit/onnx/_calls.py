"""A model's programs, and the choice between them.

Frit's shapes never depend on data, but ONNX's may. Where the importer needs a value that only a
call has, it asks a question, such as "what does the input `axes` hold?". What it builds from then
on serves the calls that give the same answer. So a model is a tree of questions, whose leaves are
programs, and most models are one leaf.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from frit._errors import CompileError
from frit._module import Module


class NeedsValue(CompileError):
    """The importer has asked a question, and nothing can answer it."""


@dataclass
class Call:
    #: The tensors, with those of sequences in line.
    inputs: list[Any]
    #: What its random numbers are drawn from.
    key: int = 0
    #: To the questions that have been asked so far.
    answers: list[Any] = field(default_factory=list)
    #: That of the module which it is running, where the weights must be.
    backend: str = "cpu"

    def run(self, module: Module, readers: Sequence["Reader"]) -> Any:
        self.backend = module.backend
        return module(*(read(self) for read in readers))


#: Finds an argument of a program, or an answer.
Reader = Callable[[Call], Any]


@dataclass
class Question:
    read: Reader
    #: What two answers must share to share a program.
    classify: Callable[[Any], Hashable]


#: Holds a question or a program for each list of classes of answers that has been met.
Tree = dict[tuple[Hashable, ...], Any]


def follow(tree: Tree, call: Call) -> Any:
    """The program for `call`, or None if there is none yet."""
    path: tuple[Hashable, ...] = ()
    while isinstance(step := tree.get(path), Question):
        call.answers.append(step.read(call))
        path += (step.classify(call.answers[-1]),)
    return step


@dataclass
class Questioner:
    """Adds the questions of one import to the tree. The same answers lead to the same questions."""

    tree: Tree
    call: Call | None
    path: tuple[Hashable, ...] = ()

    def ask(self, prepare: Callable[[], Reader], classify: Callable[[Any], Hashable]) -> Any:
        if self.call is None:
            raise NeedsValue("a shape or a setting depends on the inputs' values or exact sizes")
        if len(self.path) == len(self.call.answers):
            self.tree[self.path] = question = Question(prepare(), classify)
            self.call.answers.append(question.read(self.call))
        answer = self.call.answers[len(self.path)]
        self.path += (classify(answer),)
        return answer
