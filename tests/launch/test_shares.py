"""Every rank gets its share of each evaluation, however small."""

import json
import subprocess
import sys
from collections import Counter

# Runs a comparison on each rank, and counts the samples that the rank draws for each purpose.
PROGRAM = """
import json, os, sys
from collections import Counter
import rl
from rl.evaluation import sampling

drawn, draw = Counter(), sampling.Workload.draw

def counting(self, draws):
    name = self.spec.folder.root.name
    drawn["search" if name.startswith("search") else name] += len(draws)
    return draw(self, draws)

sampling.Workload.draw = counting
rl.compare(*sys.argv[1:3], sys.argv[4:], recipe=sys.argv[3])
with open(f"drawn-{os.environ['RANK']}.json", "w") as file:
    json.dump(drawn, file)
rl.core.ranks.leave()
"""


def test_no_rank_draws_more_than_two_thirds(tiny_recipe, adder, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    keys = ["eval.fair=true", "eval.samples=4", "eval.max_k=16", "eval.exact=false", "out=compared"]
    keys += ["eval.divergence=false", "eval.reach=false", "eval.fair_temperatures=1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, "program.py", adder(), adder("qwen2"), tiny_recipe, *keys]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr

    first, second = (
        Counter(json.loads((tmp_path / f"drawn-{rank}.json").read_text())) for rank in (0, 1)
    )
    total = first + second
    assert {"base", "trained", "search", "control-greedy", "control-power"} <= total.keys()
    assert "to-max-k" in total
    for purpose, count in total.items():
        assert max(first[purpose], second[purpose]) <= 2 / 3 * count, purpose
