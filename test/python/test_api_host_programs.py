"""Host programs that are written by hand reach the runtime with their meaning."""

import operator

import numpy as np
import pytest

import frit

PROGRAM = """
kernel.entry private @add(%value: index, %y: !kernel.buffer<i32> {kernel.written})
    attributes {threads = 1} {
  %at = arith.constant 0 : i32
  %old = kernel.read %y[%at : i32] align 4 : <i32> -> i32
  %more = arith.index_cast %value : index to i32
  %new = arith.addi %old, %more : i32
  kernel.write %new, %y[%at : i32] align 4 : i32 -> <i32>
}
kernel.program @f(%a: index, %b: index, %narrow: i8, %flag: i1)
    attributes {signature = (index, index, i8, i1) -> tensor<i32>} {
  %one = arith.constant 1 : index
  %y = kernel.result 0 sizes [] strides [] : <i32>
  BODY
}
"""


def add(value):
    return f"kernel.launch @add blocks %one ({value}, %y) : index, !kernel.buffer<i32>\n"


def host_program(body, target="cpu"):
    """A function that gives the sum of the values that `body` adds."""
    module = frit.compile(PROGRAM.replace("BODY", body), target)
    return lambda a=0, b=0, narrow=0, flag=False: int(
        module(a, b, narrow, flag, out=np.zeros((), np.int32))
    )


@pytest.mark.parametrize(
    "predicate", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
)
def test_comparisons_choose_a_branch(predicate):
    f = host_program(
        f"""%holds = arith.cmpi {predicate}, %a, %b : index
            scf.if %holds {{ {add("%one")} }}"""
    )
    compare = getattr(operator, predicate[-2:])
    wrap = (lambda n: n % 2**64) if predicate[0] == "u" else int
    for a in -1, 0, 2:
        for b in -1, 0, 2:
            assert f(a, b) == compare(wrap(a), wrap(b))


def test_loops_nest_with_branches(target):
    f = host_program(
        f"""scf.for %i = %one to %a step %b {{
              scf.for %j = %one to %i step %one {{
                scf.if %flag {{ {add("%i")} }} else {{ {add("%j")} }}
              }}
            }}""",
        target,
    )
    pairs = [(i, j) for i in range(1, 9, 2) for j in range(1, i)]
    assert f(9, 2, flag=True) == sum(i for i, _ in pairs)
    assert f(9, 2, flag=False) == sum(j for _, j in pairs)
    assert f(1, 2) == 0


def test_narrow_arguments_keep_their_sign():
    f = host_program(
        f"""%n = arith.index_cast %narrow : i8 to index
            %m = arith.index_cast %flag : i1 to index
            %chosen = arith.select %flag, %m, %n : index
            {add("%chosen")}"""
    )
    assert (f(narrow=-128), f(narrow=5, flag=True)) == (-128, -1)


def test_an_op_that_the_host_lacks_is_named():
    with pytest.raises(frit.CompileError, match=r"error: 'arith\.shli' op .* host"):
        host_program("%n = arith.shli %a, %b : index\n" + add("%n"))
