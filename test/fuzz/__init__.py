"""Random valid programs, run against the interpreter and shrunk when they fail.

`recipe` turns a seed into a function, by applying `rules` to a `builder`; `scalars` writes the
bodies of maps. `runner` asks frit-run for a verdict, and `shrink` edits a failing recipe.
"""
