"""A quick run of the random programs, and tests of the generator and the shrinker themselves."""

from pathlib import Path

import pytest

from fuzz.campaign import Campaign
from fuzz.recipe import Recipe
from fuzz.runner import Runner
from fuzz.shrink import shrink
from harness import assemble_ptx, run_tool, tool

PRIMITIVES = [
    *(f"pw.{op}" for op in ("map", "iota", "check")),
    *(f"view.{op}" for op in ("reshape", "expand", "permute", "flip", "narrow", "pad")),
    *(f"view.{op}" for op in ("concat", "stack", "window", "gather", "update")),
    *(f"axis.{op}" for op in ("reduce", "contract", "scan", "scatter")),
]


def programs(seeds):
    return "".join(Recipe.draw(seed).function.text(f"seed{seed}") for seed in seeds)


def test_programs_use_every_primitive_and_round_trip():
    printed = run_tool("frit-opt", source=programs(range(300))).stdout
    assert [op for op in PRIMITIVES if f"{op} " not in printed] == []
    assert run_tool("frit-opt", source=printed).stdout == printed
    run_tool("frit-opt", "--canonicalize", source=printed)


def test_programs_reach_beyond_the_primitives():
    recipes = [Recipe.draw(seed) for seed in range(300)]
    text = "".join(recipe.text("f") for recipe in recipes)
    wanted = ["fused.attention", "fused.softmax", "frit.unsigned", "seed.callee", "70000"]
    assert [word for word in wanted if word not in text] == []
    assert any(recipe.function.may_fail for recipe in recipes)


def test_a_seed_fixes_its_program():
    assert programs(range(20)) == programs(range(20))


def test_shrinking_isolates_the_op_that_fails():
    def fails(recipe):
        return "view.pad" in recipe.function.text("f")

    large = [r for r in map(Recipe.draw, range(100)) if fails(r) and len(r.function.ops) > 10]
    assert large
    small = [shrink(recipe, fails).function for recipe in large]
    for function in small:
        assert [op.text.split()[0] for op in function.ops if "view." in op.text] == ["view.pad"]
    run_tool("frit-opt", source="".join(f.text(f"f{k}") for k, f in enumerate(small)))


# The pipeline's options, and the seeds that are run with them.
RUNS = {
    "": range(64),
    "fuse=false": range(64, 80),
    "split-threshold=4": range(80, 96),
    "schedule=transpose": range(96, 112),
    "schedule=rows": range(112, 128),
    "schedule=columns": range(128, 144),
}


@pytest.mark.parametrize("options", RUNS)
def test_programs_agree_with_the_interpreter(target, options):
    flags = [f"--target={target}", f"--pipeline-options={options}"]
    campaign = Campaign(Runner(Path(tool("frit-run")), flags))
    for _, reproducer in campaign.run(RUNS[options]):
        pytest.fail(reproducer, pytrace=False)
    assert campaign.checked == len(RUNS[options])


# These rules reach the sizes at which needless work shows.
EXTREME_RULES = ["strided_convolution", "wide_pool", "wide_window", "many_parts", "extreme_shape"]
EXTREME_SEEDS = range(10)


def test_extreme_programs_agree_and_do_no_needless_work(target):
    runner = Runner(Path(tool("frit-run")), [f"--target={target}"])
    campaign = Campaign(runner, EXTREME_RULES)
    for _, reproducer in campaign.run(EXTREME_SEEDS):
        pytest.fail(reproducer, pytrace=False)
    assert campaign.checked == len(EXTREME_SEEDS)


def test_programs_assemble_for_cuda():
    assemble_ptx(programs(range(32)))
