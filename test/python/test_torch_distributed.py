"""DistributedDataParallel on two gloo ranks over loopback. Run as a script, this is one rank."""

import copy
import datetime
import os
import subprocess
import sys

import torch
import torch.distributed as dist
from torch import nn

from harness.backend import Compiled, assert_same

RANKS = 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 600), nn.Linear(600, 500), nn.Linear(500, 600)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return x


def train(rank, rendezvous):
    timeout = datetime.timedelta(minutes=10)
    dist.init_process_group("gloo", f"file://{rendezvous}", timeout, RANKS, rank)
    torch.manual_seed(0)
    model = Model()
    twin = copy.deepcopy(model)
    # With buckets this small, Dynamo splits the graph so that reductions overlap the backward pass.
    parallel = nn.parallel.DistributedDataParallel(twin, bucket_cap_mb=1)
    compiled = Compiled(parallel, fullgraph=False)
    for _ in range(2):
        batches = torch.randn(RANKS, 5, 8)
        compiled(batches[rank]).square().mean().backward()
        model(batches).square().mean().backward()
        assert_same([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()])
    assert len(compiled.modules) >= 4
    dist.destroy_process_group()


def test_gradients_are_those_of_eager_on_the_whole_batch(tmp_path):
    env = os.environ | dict(GLOO_SOCKET_IFNAME="lo", FRIT_CACHE_DIR=str(tmp_path / "cache"))
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "rendezvous"], env=env)
        for rank in range(RANKS)
    ]
    assert [rank.wait() for rank in ranks] == [0] * RANKS


if __name__ == "__main__":
    train(int(sys.argv[1]), sys.argv[2])
