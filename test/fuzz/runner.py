"""Asks `frit-run --check` whether functions agree with the interpreter, and what work they do."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .recipe import AGAIN, Function, Recipe
from .work import CPU_ALLOWANCE, GPU_ALLOWANCE, Work, is_excessive, read_work

VERDICT = re.compile(r"^@(\w+): (ok|MISMATCH|ERROR)\b(.*)$", re.MULTILINE)
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Failure:
    # What two failures with one cause are likely to share.
    kind: str
    message: str

    @staticmethod
    def of(message: str) -> "Failure":
        if message.startswith(("MISMATCH", "EXCESS")):
            return Failure(message.split()[0], message)
        lines = message.strip().splitlines()
        line = next((line for line in lines if re.search("error|Assert", line)), lines[0])
        return Failure(re.sub(r"[%@]\w+|\w+<.*>|-?\d+", "_", line), message)


def is_agreed_failure(verdict: str) -> bool:
    return verdict.endswith(("(the clamped results agree)", "(the interpreter fails too)"))


def judge(function: Function, verdict: str) -> str:
    """What is wrong with the tool's verdict on a call, if anything."""
    if not verdict.startswith("ok"):
        return "" if function.may_fail and is_agreed_failure(verdict) else verdict
    if function.has_fixed_bits and "identical" not in verdict:
        return f"MISMATCH in the last bits of exact ops, though {verdict}"
    return ""


@dataclass(frozen=True)
class Runner:
    tool: Path
    flags: Sequence[str]

    @property
    def fuses(self) -> bool:
        """Without fusion every view is stored, and no bound on the work holds."""
        return not any("no-fuse" in flag or "fuse=false" in flag for flag in self.flags)

    @property
    def allowance(self) -> Work:
        on_gpu = any(re.search("cuda|vulkan|simulate", flag) for flag in self.flags)
        return GPU_ALLOWANCE if on_gpu else CPU_ALLOWANCE

    def check(self, recipe: Recipe) -> Failure | None:
        return self.check_all({"f": recipe}).get("f")

    def check_all(self, recipes: Mapping[str, Recipe]) -> dict[str, Failure]:
        """The failures by name. One process checks all, unless it ends without their verdicts."""
        stdout, trouble = self.run("".join(r.text(name) for name, r in recipes.items()))
        verdicts = {name: word + rest for name, word, rest in VERDICT.findall(stdout)}
        # A call that fails as it should makes the tool fail too.
        if trouble.endswith("exit status 1") and any(map(is_agreed_failure, verdicts.values())):
            trouble = ""
        failures = {
            name: Failure.of(f"EXCESS work: {done}, where the ops need {needed}")
            for name, (done, needed) in read_work(stdout).items()
            if self.fuses and is_excessive(done, needed, self.allowance)
        }
        for name, recipe in recipes.items():
            for call, function in ((name + AGAIN, recipe.resized), (name, recipe.function)):
                if function and call in verdicts and (fault := judge(function, verdicts[call])):
                    failures[name] = Failure.of(fault)
        unknown = [name for name in recipes if name not in verdicts]
        if trouble and not failures and not unknown:
            unknown = list(recipes)
        if len(recipes) == 1:
            return failures or {name: Failure.of(trouble or "no verdict") for name in unknown}
        middle = len(unknown) // 2
        for half in filter(None, (unknown[:middle], unknown[middle:])):
            failures |= self.check_all({name: recipes[name] for name in half})
        return failures

    def run(self, source: str) -> tuple[str, str]:
        """What the tool printed, and what went wrong, if anything."""
        command = [str(self.tool), "-", "--check", "--report", *self.flags]
        try:
            done = subprocess.run(
                command,
                input=source,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return "", f"no answer in {TIMEOUT_SECONDS} seconds"
        if "Validation Error" in done.stdout:
            return "", done.stdout[done.stdout.index("Validation Error") :]
        return done.stdout, f"{done.stderr}exit status {done.returncode}" if done.returncode else ""
